"""Switches each allowance off in turn, and counts the correct cases that the gate then blocks.

python -m benchmarks.gate_ablation [PROJECT...]     Each PROJECT has been built, as those of `make zoo` are.
"""

import csv
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML

from benchmarks import gate_nms, made_outputs
from benchmarks.projects import SHARED
from paritygate.pipeline._support.arrays import Arrays, read_samples
from paritygate.pipeline._support.files import read_json
from paritygate.pipeline.data.array_files import by_sample
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.gate.allowances import DESCRIPTIONS
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.reference import Reference, saved_reference
from paritygate.pipeline.gate.runs import judge_run
from paritygate.schemas.params import Output
from paritygate.schemas.records import ExportRecord
from paritygate.schemas.verdict import Run
from tests.judging import switched_off

Case = Callable[[], Run]  # judges one correct candidate


def _saved(expected: Arrays, got: Arrays, precision: str, kinds: dict[str, str]) -> Case:
    expected_samples, got_samples = (by_sample(side, Path("saved")) for side in (expected, got))
    reference = saved_reference(expected_samples, {name: Output(kind=kind) for name, kind in kinds.items()})
    return partial(judge_run, [reference], got_samples, reference.indices, merged_limits(precision))


def corpus() -> Iterator[Case]:
    folder = SHARED / "gate-corpus"
    for row in csv.DictReader((folder / "cases.csv").read_text().splitlines()):
        if row["expect"] == "pass":
            expected, got = (
                dict(np.load(folder / row["model"] / f"{name}.npz")) for name in ("reference", row["case"])
            )
            yield _saved(expected, got, row["precision"], {})


def kinds() -> Iterator[Case]:
    for _, case in made_outputs.cases():
        if case.correct:
            yield _saved(case.reference, case.candidate, case.precision, case.kinds)


def nms() -> Iterator[Case]:
    for _, precision, reference, got in gate_nms.correct_sets(SHARED / "photos"):
        yield partial(
            judge_run, [reference], [{"y": rows} for rows in got], reference.indices, merged_limits(precision)
        )


def built(projects: list[Path]) -> Iterator[Case]:
    """The targets of plain models whose build has recorded its outputs on all samples."""
    for project in projects:
        params = YAML(typ="safe").load(project / "params.yaml")
        for name, target in params["targets"].items():
            folder, outputs = project / "artifacts" / target["model"], params["models"][target["model"]].get("outputs")
            if (recording := folder / "targets" / name / "output/simulated.bin").exists():
                samples, expected = Samples(folder / "calibrate/output"), folder / "export/output"
                stated = {output: Output(**settings) for output, settings in (outputs or {}).items()}
                picks_rows = read_json(expected / "record.json", ExportRecord).picks_rows
                make = partial(Reference, read_samples(expected / "reference.bin"), labels=samples.labels, kinds=stated)
                references = [make(samples.gated(size), picks_rows=picks_rows) for size in samples.index.sizes]
                limits = merged_limits(target["precision"])
                yield partial(judge_run, references, read_samples(recording), samples.gated(), limits)


def main(projects: list[Path]) -> None:
    sources = {"corpus": corpus(), "kinds": kinds(), "nms": nms(), "projects": built(projects)}
    passed, fired, blocked = Counter[str](), Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for source, cases in sources.items():
        for case in cases:
            if not (run := case()).passed:
                continue
            passed[source] += 1
            for rule in {rule for output in run.outputs for rule in output.forgiven}:  # the others change nothing
                with switched_off(rule):
                    fired[rule, source] += 1
                    blocked[rule, source] += not case().passed
    print("Cases blocked without the rule, of those in which it forgives something:\n")
    print("| rule | " + " | ".join(f"{source} ({passed[source]})" for source in sources) + " |")
    for rule in (rule for rule in DESCRIPTIONS if any(fired[rule, one] for one in sources)):
        cells = (f"{blocked[rule, one]} of {fired[rule, one]}" if fired[rule, one] else "" for one in sources)
        print(f"| `{rule}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main([Path(folder) for folder in sys.argv[1:]])
