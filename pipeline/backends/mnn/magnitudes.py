"""Histograms of a float model's tensors over the calibration set, for the scales of MNN's own quantiser."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline._support.progress import counted
from paritygate.pipeline.backends.clipping import BINS, Statistics, histogram
from paritygate.pipeline.places.blobs import RunnerWorker
from paritygate.pipeline.places.session import Session


def gather(
    names: list[str], samples: Sequence[Arrays], open_float: Callable[[], "Session[MeasuringWorker]"], scratch: Path
) -> Statistics:
    """Runs the float model on the samples, and returns each named tensor's histogram and peak.

    The result is kept in `scratch`, since `tune` builds from one source many times.
    """
    kept = scratch / "statistics.pickle"
    known: Statistics = pickle.loads(kept.read_bytes()) if kept.exists() else {}
    if set(names) - known.keys():
        with open_float() as session:
            for step in session.remote.find_peaks, session.remote.count_magnitudes:
                for sample in counted(samples, "Calibrating"):
                    step(sample, list(dict.fromkeys(names)))
            known |= session.remote.statistics()
        kept.write_bytes(pickle.dumps(known))
    return known


class MeasuringWorker(RunnerWorker):
    """A worker that can also collect, in the child process, the statistics that `gather` asks for."""

    def tensors(self, inputs: Arrays, names: list[str]) -> Iterator[tuple[str, Array]]:
        raise NotImplementedError

    @cached_property
    def _peaks(self) -> dict[str, float]:
        return defaultdict(float)

    @cached_property
    def _histograms(self) -> dict[str, Array]:
        return defaultdict(lambda: np.zeros(BINS, np.int64))

    def find_peaks(self, inputs: Arrays, names: list[str]) -> None:
        for name, values in self.tensors(inputs, names):
            self._peaks[name] = max(self._peaks[name], float(np.abs(values).max(initial=0)))

    def count_magnitudes(self, inputs: Arrays, names: list[str]) -> None:
        for name, values in self.tensors(inputs, names):
            self._histograms[name] += histogram(values, self._peaks[name])

    def statistics(self) -> Statistics:
        return {name: (self._histograms[name], peak) for name, peak in self._peaks.items()}
