"""Histograms of a float model's tensors over the calibration set, for the scales of MNN's own quantiser."""

import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.progress import counted
from paritygate.pipeline.backends.clipping import Statistics
from paritygate.pipeline.places.session import Session

if TYPE_CHECKING:
    from paritygate.pipeline.backends.mnn.worker import Worker


def gather(
    names: list[str], samples: Sequence[Arrays], open_float: Callable[[], "Session[Worker]"], scratch: Path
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
