"""The decoded samples, as later stages see them."""

import random
from collections.abc import Sequence
from pathlib import Path

from paritygate.pipeline._support.arrays import Arrays, evenly, read_samples
from paritygate.pipeline._support.files import read_json
from paritygate.pipeline.data.images import to_tensor
from paritygate.schemas.params import Size
from paritygate.schemas.records import SampleIndex

SAMPLES_FILE = "samples.bin"
INDEX_FILE = "index.json"
MAX_TO_QUANTIZE = 500  # ranges have settled long before, and the vendors' quantisers hold every sample at once


class Samples:
    """The samples in a folder that `build_samples` wrote. Images are uint8 pixels, and the rest tensors."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.index = read_json(folder / INDEX_FILE, SampleIndex)
        self.stored = read_samples(folder / SAMPLES_FILE)
        self.labels = [entry.label for entry in self.index.entries]
        self._ports = {port.name: port.model_dump() for port in self.index.inputs}

    def tensors(self, index: int) -> Arrays:
        """One sample as the model takes it, with its images normalised."""
        return {name: to_tensor(array, self._ports[name]) for name, array in self.stored[index].items()}

    def gated(self, size: Size | None = None) -> list[int]:
        """The indices of the samples that gates run, at one size or at all."""
        return [index for index in self._at(size) if self.index.entries[index].gated]

    def _at(self, size: Size | None) -> list[int]:
        entries, sizes = self.index.entries, self.index.sizes
        return [index for index, entry in enumerate(entries) if size is None or sizes[entry.size] == size]

    def few(self, indices: Sequence[int], per_size: int) -> list[int]:
        """At most `per_size` of the indices for each size, evenly spread."""
        by_size: dict[int, list[int]] = {}
        for index in indices:
            by_size.setdefault(self.index.entries[index].size, []).append(index)
        return [index for group in by_size.values() for index in evenly(group, per_size)]

    def quantization_split(self, size: Size | None) -> tuple[list[int], list[int], str]:
        """The samples to quantise on, the others to gate on, and a sentence that says how they were chosen."""
        indices, entries = self._at(size), self.index.entries
        if any(not entry.gated for entry in entries):
            quantize = evenly([index for index in indices if entries[index].calibrates], MAX_TO_QUANTIZE)
            gate = self.gated(size)
            return (
                quantize,
                gate,
                f"Quantised on {len(quantize)} calibration samples, gated on {len(gate)} of validation.",
            )
        held_out: set[str] = set()  # by label, so that a photo is on the same side at every size
        for position in range(len(self.index.sizes)):
            labels = list(dict.fromkeys(entry.label for entry in entries if entry.size == position))
            held_out.update(random.Random(0).sample(labels, max((len(labels) + 1) // 2, len(labels) - MAX_TO_QUANTIZE)))
        quantize = [index for index in indices if self.labels[index] not in held_out]
        gate = [index for index in indices if self.labels[index] in held_out]
        return quantize, gate, f"Seeded split: quantised on {len(quantize)} samples, gated on the other {len(gate)}."
