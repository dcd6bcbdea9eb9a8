"""The default limits on made-up outputs of kinds that the measured corpus lacks.

python -m benchmarks.gate_kinds [SEED...]
"""

import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.made_outputs import cases
from benchmarks.made_outputs.making import Case
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.judge.compare import compare_files


def outcome(case: Case) -> str:
    """What `paritygate compare` says of a case: passed, blocked or refused."""
    with TemporaryDirectory() as folder:
        files = Path(folder, "reference.npz"), Path(folder, "candidate.npz")
        for file, arrays in zip(files, (case.reference, case.candidate), strict=True):
            np.savez(file, **arrays)
        try:
            verdict = compare_files(*files, case.precision, [f"{name}={kind}" for name, kind in case.kinds.items()])
        except UserError:
            return "refused"
    return "passed" if verdict.passed else "refused" if verdict.refused else "blocked"


def main(seeds: list[int]) -> None:
    counts = Counter[tuple[bool, bool]]()
    for seed in seeds:
        for family, case in cases(seed):
            said = outcome(case)
            right = said == ("passed" if case.correct else "blocked")
            counts[case.correct, right] += 1
            if not right:
                print(f"seed {seed}, {family}, {case.precision}, {case.name}: {said}")
    faults, correct = (counts[label, True] + counts[label, False] for label in (False, True))
    print(
        f"{counts[False, True]} of {faults} faults caught, {counts[True, False]} false alarms among {correct} correct"
    )


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or [0])
