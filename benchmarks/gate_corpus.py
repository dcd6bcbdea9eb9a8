"""How many faults the default limits catch, and how many correct builds they block.

python -m benchmarks.gate_corpus [FOLDER]     FOLDER has cases.csv, MODEL/reference.npz and MODEL/CASE.npz
"""

import csv
import sys
from collections import Counter
from pathlib import Path

from benchmarks.projects import SHARED
from paritygate.pipeline.gate.runs import limit_used
from paritygate.pipeline.judge.compare import compare_files


def main(corpus: Path) -> None:
    counts, shares = Counter(), {}
    with (corpus / "cases.csv").open() as file:
        cases = list(csv.DictReader(file))
    for case in cases:
        folder, expect = corpus / case["model"], case["expect"]
        verdict = compare_files(folder / "reference.npz", folder / f"{case['case']}.npz", case["precision"])
        counts.update({expect: 1, f"{expect} blocked": not verdict.passed})
        said = verdict.causes[0].kind if verdict.causes else "passed"
        if expect == "fail":
            counts["right" if said == case["cause"] else "unknown" if said in ("unknown", "passed") else "other"] += 1
        if checks := [check for output in verdict.runs[0].outputs for check in output.checks]:
            shares.setdefault((case["precision"], expect), []).append(max(map(limit_used, checks)))
        if verdict.passed != (expect == "pass") or said not in ("unknown", "passed", case["cause"]):
            print(f"{case['model']} {case['case']}: should {expect} ({case['cause']}), got {said}")
    print(f"{counts['fail blocked']} of {counts['fail']} faults caught", end=", ")
    print(f"{counts['pass blocked']} false alarms among {counts['pass']} correct builds")
    print("Causes from outputs alone: {right} as labelled, {other} other, {unknown} unknown".format_map(counts))
    for precision in dict.fromkeys(precision for precision, _ in sorted(shares)):
        correct, faulty = max(shares.get((precision, "pass"), [0])), min(shares.get((precision, "fail"), [0]))
        print(f"{precision}: correct builds use at most {correct:.0%} of a limit, faults at least {faulty:.0%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else SHARED / "gate-corpus")
