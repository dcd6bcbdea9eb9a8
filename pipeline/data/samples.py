"""The decoded samples, as later stages see them."""

import itertools
import random
from collections.abc import Iterable, Sequence
from pathlib import Path

from paritygate.pipeline._support.arrays import Arrays, evenly, read_samples, write_samples
from paritygate.pipeline._support.files import read_json, write_json
from paritygate.pipeline.data.ports import describe_size
from paritygate.pipeline.runtime.contract import axes_of
from paritygate.pipeline.runtime.tensors import to_tensor
from paritygate.schemas.params import Size
from paritygate.schemas.records import SampleIndex
from paritygate.schemas.verdict import OWN_LENGTHS

SAMPLES_FILE = "samples.bin"
INDEX_FILE = "index.json"
ASSETS = "assets"  # the folder of files that ship with every target, such as the tokenizer
MAX_TO_QUANTIZE = 500  # ranges have settled long before, and the vendors' quantisers hold every sample at once


def counted_in_words(index: SampleIndex) -> str:
    """The number of samples as a phrase, such as "32 samples". One that is gated at two sizes counts once."""
    count = len({entry.label for entry in index.entries} if index.own_sizes else index.entries)
    return f"{count} {'streams' if index.entries[0].steps else 'samples'}"


class Samples:
    """The samples in a folder that `build_samples` wrote. Images are uint8 pixels, and the rest tensors."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.index = read_json(folder / INDEX_FILE, SampleIndex)
        self.stored = read_samples(folder / SAMPLES_FILE)
        self.labels = [entry.label for entry in self.index.entries]
        self._ports = {port.name: port.model_dump() for port in self.index.inputs}

    @classmethod
    def write(cls, folder: Path, samples: Iterable[Arrays], index: SampleIndex) -> "Samples":
        """Stores samples that come from other ones. The index is written last, so `samples` may still fill it."""
        folder.mkdir(parents=True, exist_ok=True)
        write_samples(folder / SAMPLES_FILE, samples)
        write_json(folder / INDEX_FILE, index)
        return cls(folder)

    @property
    def assets(self) -> list[Path]:
        """The files that an application needs to prepare its inputs, such as the tokenizer."""
        return sorted((self.folder / ASSETS).glob("*"))

    def sizes(self, fixed: Size | None = None) -> list[Size]:
        """The sizes that a build must take: `fixed`, or the listed ones with the samples' smallest and largest."""
        listed, own = self.index.sizes, self.index.own_sizes
        return [fixed] if fixed else [size for size in listed if size and size not in own] + own if own else listed

    def size_of(self, sample: Arrays) -> Size:
        """The length that a sample has in each dynamic dimension."""
        axes = (zip(axes_of(self._ports[name], one), one.shape, strict=True) for name, one in sample.items())
        return {axis: length for axis, length in itertools.chain(*axes) if isinstance(axis, str)}

    def sizes_of(self, indices: Sequence[int]) -> list[Size]:
        """The sizes that those samples have, each once."""
        if not self.index.own_sizes:
            indices = self.few(indices, 1)
        return list({str(size): size for index in indices if (size := self.size_of(self.stored[index]))}.values())

    def size_name(self, size: Size) -> str | None:
        """The size's name in a verdict."""
        return describe_size(size) or (OWN_LENGTHS if self.index.own_sizes else None)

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
        # All steps of a stream are on one side, and so are all calls that a sample makes of any part.
        sides = [[at for at in indices if (origin := entries[at].origin) and origin[0] % 2 == side] for side in (0, 1)]
        if min(map(len, sides)) > 1:
            return sides[0], sides[1], "Quantised on every other sample, and gated on the rest."
        # By label, so that a photo is on the same side at every size.
        held_out: set[str] = set()
        seen: set[str] = set()
        for position in range(len(self.index.sizes)):
            own = dict.fromkeys(entry.label for entry in entries if entry.size == position)
            new = [key for key in own if key not in seen]
            held_out.update(random.Random(0).sample(new, max((len(new) + 1) // 2, len(new) - MAX_TO_QUANTIZE)))
            seen.update(new)
        quantize = [index for index in indices if self.labels[index] not in held_out]
        gate = [index for index in indices if self.labels[index] in held_out]
        return quantize, gate, f"Seeded split: quantised on {len(quantize)} samples, gated on the other {len(gate)}."
