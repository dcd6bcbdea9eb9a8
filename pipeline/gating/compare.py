"""The gate on two files of saved outputs."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from paritygate.pipeline.errors import UserError
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.runs import judge_run, verdict_of
from paritygate.pipeline.gate.saved import load_outputs, saved_reference
from paritygate.pipeline.gate.unused_limits import unused_limits
from paritygate.pipeline.report.text import printable
from paritygate.pipeline.settings.load import choose_from, explain
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Output
from paritygate.schemas.verdict import Verdict

SchemaT = TypeVar("SchemaT", bound=BaseModel)


def compare_files(
    reference_file: Path, got_file: Path, precision: str, kinds: Sequence[str] = (), limits: Sequence[str] = ()
) -> Verdict:
    expected, got = load_outputs(reference_file), load_outputs(got_file)
    chosen = dict(map(_kind, kinds))
    for name in chosen:
        if expected and name not in expected[0]:
            raise UserError(f"--kind: {reference_file} has no output `{name}`. {choose_from(name, expected[0])}")
    stated = _validated("--limit", Limits, _pairs(limits))
    reference, merged = saved_reference(expected, chosen), merged_limits(precision, stated)
    subject = printable(got_file.name)
    if refused := reference.refusal():
        return Verdict(passed=False, subject=subject, precision=precision, refused=refused)
    run = judge_run([reference], got, reference.indices, merged, ran_on="elsewhere")
    verdict = verdict_of(subject, precision, [run])
    verdict.warnings += unused_limits(verdict, stated, reference.profiles)
    if not verdict.passed:
        from paritygate.pipeline.diagnosis.run import diagnose

        diagnose(verdict, [reference], got, reference.indices, merged, precision)
    return verdict


def _kind(text: str) -> tuple[str, Output]:
    """From OUTPUT=KIND, which other keys of an output may follow, as in text=sequence,blank=0."""
    head, *more = re.split(rf",(?=(?:{'|'.join(Output.model_fields)})=)", text)
    ((name, kind),) = _pairs([head]).items()
    return name, _validated("--kind", Output, {"kind": kind} | _pairs(more))


def _pairs(assignments: Sequence[str]) -> dict[str, str]:
    if bare := next((text for text in assignments if "=" not in text), None):
        raise UserError(f"`{bare}` needs a value. Write it as NAME=VALUE.")
    return dict(text.rsplit("=", 1) for text in assignments)


def _validated(option: str, schema: type[SchemaT], values: dict[str, Any]) -> SchemaT:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise UserError(f"{option} {explain(error, schema)[0]}") from None
