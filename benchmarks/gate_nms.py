"""False alarms and misses on lists after NMS, from a real detector's real builds.

python -m benchmarks.gate_nms [PHOTOS]     The detector's outputs are kept, so a second run only judges.
"""

import itertools
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torchvision.ops import batched_nms

from benchmarks.gate_detector import BUILDS, dense_outputs
from benchmarks.projects import SHARED, WORK
from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.reference import Reference, saved_reference
from paritygate.pipeline.gate.runs import judge_run
from paritygate.schemas.params import Output

SET = 32  # scenes that are judged together
# The score's threshold, the IoU's, the most rows, and whether NMS keeps classes apart.
SETTINGS = [(0.25, 0.45, 300, True), (0.25, 0.7, 300, True), (0.5, 0.5, 300, False), (0.05, 0.6, 8, True)]


def after_nms(cells: Array, score: float, iou: float, most: int, by_class: bool) -> Array:
    """Rows of a box's corners, its score and its class, the best first."""
    rows = torch.tensor(np.c_[cells[:, :4], cells[:, 4:].max(1), cells[:, 4:].argmax(1)], dtype=torch.float32)
    rows = rows[rows[:, 4] > score]
    return rows[batched_nms(rows[:, :4], rows[:, 4], rows[:, 5] * by_class, iou)[:most]].numpy()


def with_row(rows: Array, row: Array) -> Array:
    rows = np.r_[rows, row[None]].astype("f")
    return rows[np.argsort(-rows[:, 4], kind="stable")]


# Each with the number of a set's scenes that have it.
FAULTS: dict[str, tuple[int, Callable[[Array], Array]]] = {
    "the best row is lost": (1, lambda rows: rows[1:]),
    "a middle row is lost": (4, lambda rows: np.delete(rows, len(rows) // 2, 0)),
    "the last row is lost": (SET, lambda rows: rows[:-1]),
    "a list is empty": (1, lambda rows: rows[:0]),
    "a confident row is added": (1, lambda rows: with_row(rows, np.array([2, 2, 22, 30, 0.9, 1]))),
    "the best row comes twice": (1, lambda rows: with_row(rows, rows[0] + [1, 0, 1, 0, -0.01, 0])),
    "the best row has another class": (1, lambda rows: with_row(rows[1:], rows[0] + [0, 0, 0, 0, 0, 1])),
}


def correct_sets(photos: Path) -> Iterator[tuple[str, str, Reference, list[Array]]]:
    """For each set of scenes, build and NMS setting: a name, the precision, the reference and the build's lists."""
    if not (kept := WORK / "gate_nms.npz").exists():
        WORK.mkdir(parents=True, exist_ok=True)
        np.savez(kept, **dense_outputs(photos))
    dense = dict(np.load(kept))
    for (build, target), settings in itertools.product(BUILDS.items(), SETTINGS):
        for number, first in enumerate(range(0, len(dense[build]), SET)):
            expected, got = (
                [after_nms(one, *settings) for one in dense[at][first:][:SET]] for at in ("pytorch", build)
            )
            output = [{}, {"kind": "detections"}, {"kind": "detections", "threshold": settings[0]}][number % 3]
            reference = saved_reference([{"y": rows} for rows in expected], {"y": Output(**output)})
            yield f"{build}, {settings}, set {number}", target["precision"], reference, got


def main(photos: Path) -> None:
    counts = Counter[tuple[str, str, str]]()
    for title, precision, reference, got in correct_sets(photos):
        candidates = {"correct": got}
        for fault, (count, change) in FAULTS.items():
            faulty = [at for at, rows in enumerate(got) if len(rows)][:count]
            candidates[fault] = [change(rows) if at in faulty else rows for at, rows in enumerate(got)]
        for name, candidate in candidates.items():
            run = judge_run([reference], [{"y": rows} for rows in candidate], range(SET), merged_limits(precision))
            counts.update({(name, precision, "sets"): 1, (name, precision, "blocked"): not run.passed})
            if name == "correct" and not run.passed:
                failed = [check for one in run.outputs for check in one.checks if not check.passed]
                print(f"{title}: {[*run.problems, *failed]}")
        lengths = [len(sample["y"]) for sample in reference.outputs]
        counts["correct", precision, "rows"] += sum(lengths)
        counts["correct", precision, "lengths"] += sum(a != len(b) for a, b in zip(lengths, got, strict=True))
    precisions = "fp16", "int8"
    for name in "correct", *FAULTS:
        cells = (f"{counts[name, one, 'blocked']} of {counts[name, one, 'sets']}" for one in precisions)
        print(f"| {name} | {' | '.join(cells)} |")
    for one in precisions:
        print(f"{one}: {counts['correct', one, 'rows']} rows; {counts['correct', one, 'lengths']} lists change length")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else SHARED / "photos")
