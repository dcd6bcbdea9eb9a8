"""The gate on outputs that were computed elsewhere."""

import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.errors import UserError, choose_from
from paritygate.pipeline._support.process.workspace import outside_workspace
from paritygate.pipeline._support.text import printable
from paritygate.pipeline._support.validation import validated
from paritygate.pipeline.data.array_files import by_sample, load_arrays
from paritygate.pipeline.data.labels.read import read_labels
from paritygate.pipeline.evaluate.scoring.scorers import make_scorer
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.reference import saved_reference
from paritygate.pipeline.gate.runs import judge_run
from paritygate.pipeline.gate.unused_limits import unused_limits
from paritygate.pipeline.gate.verdicts import verdict_of
from paritygate.pipeline.judge.metric_causes import metric_causes, too_few_warnings
from paritygate.schemas.jobs import LabelsJob
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Output
from paritygate.schemas.records import Member, SampleEntry, SampleIndex
from paritygate.schemas.verdict import Verdict


def compare_outputs(
    expected: Sequence[Arrays],
    got: Sequence[Arrays],
    subject: str,
    precision: str,
    kinds: Mapping[str, Output],
    stated: Limits,
) -> Verdict:
    """Gates one set of outputs against another, sample by sample. `stated` goes over the precision's default limits."""
    for name in kinds:
        if expected and name not in expected[0]:
            raise UserError(
                f"A kind is given for `{name}`, but the reference has no such output. {choose_from(name, expected[0])}"
            )
    reference, limits = saved_reference(expected, kinds), merged_limits(precision, stated)
    if refused := reference.refusal():
        return Verdict(passed=False, subject=subject, precision=precision, refused=refused)
    rows = [Member(label=f"reference[{at}]") for at in reference.indices]
    entries = [SampleEntry(label=row.label, members=[row], size=0, gated=True, calibrates=False) for row in rows]
    index, job = (
        SampleIndex(inputs=[], sizes=[{}], entries=entries),
        LabelsJob(model="", tools={}, code=[], env={}, outputs=dict(kinds)),
    )
    labels = read_labels(kinds, index)
    with outside_workspace("compare") if job.functions else nullcontext() as workspace:
        scorer = make_scorer([reference], index, labels, job, workspace)
        run = judge_run([reference], got, reference.indices, limits, ran_on="elsewhere")
        is_wrong = not run.passed
        scorer.judge(run, got, reference.indices, limits)
    verdict = verdict_of(subject, precision, [run])
    verdict.warnings += [*unused_limits(verdict, stated, reference.profiles), *labels.warnings, *too_few_warnings(run)]
    if is_wrong:
        from paritygate.pipeline.diagnosis.run import diagnose

        diagnose(verdict, [reference], got, reference.indices, limits, precision)
    verdict.causes += metric_causes(run, precision, is_wrong, lambda _: None)
    return verdict


def compare_files(
    reference_file: Path, got_file: Path, precision: str, kinds: Sequence[str] = (), limits: Sequence[str] = ()
) -> Verdict:
    """The same for two .npz or .npy files, with the kinds and limits as the command line writes them."""
    expected, got = (by_sample(load_arrays(file), file) for file in (reference_file, got_file))
    stated = validated("--limit ", Limits, _pairs(limits))
    return compare_outputs(expected, got, printable(got_file.name), precision, dict(map(_kind, kinds)), stated)


def _kind(text: str) -> tuple[str, Output]:
    """From OUTPUT=KIND, which other keys of an output may follow, as in text=sequence,blank=0."""
    head, *more = re.split(rf",(?=(?:{'|'.join(Output.model_fields)})=)", text)
    ((name, kind),) = _pairs([head]).items()
    return name, validated("--kind ", Output, {"kind": kind} | _pairs(more))


def _pairs(assignments: Sequence[str]) -> dict[str, str]:
    if bare := next((text for text in assignments if "=" not in text), None):
        raise UserError(f"`{bare}` needs a value. Write it as NAME=VALUE.")
    return dict(text.rsplit("=", 1) for text in assignments)
