"""Comparing the float form of a half-precision or quantised model with the model as it was given."""

from collections.abc import Iterator

from paritygate.pipeline._support.arrays import read_samples
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.runs import judge_run, worst_error
from paritygate.pipeline.judge.gate import Gate
from paritygate.pipeline.model.float_form import GIVE_FLOAT, ORIGINAL, FloatForm, float_form_in
from paritygate.schemas.verdict import Run

FINE_ROUNDING = 127  # levels; PyTorch's default for x86 has 7 bits


def compare_with_original(gate: Gate) -> Iterator[str]:
    """A warning that says what was changed, and how much that matters. It raises UserError if it matters too much."""
    if not (form := float_form_in(gate.model.folder)):
        return
    change = _change(form)
    if not form.compared:
        yield f"{change}."
        return
    # int8's limits leave room for the noise of 8 bits. Coarser rounding is part of what the model computes.
    precision = "fp16" if 0 < form.levels < FINE_ROUNDING else "int8"
    original = read_samples(gate.model.folder / ORIGINAL)
    run = judge_run(gate.references, original, form.compared, merged_limits(precision))
    if not run.passed:
        raise UserError(
            f"models.{gate.job.model}: {change}. But that makes it another model, by {precision}'s default limits: "
            f"{_failure(run)}.\n  Fix: {_fix(form, gate.model.record.form)}"
        )
    yield f"{change}, which differs from the original by {worst_error(run):.2g} on the samples."


def _change(form: FloatForm) -> str:
    if not form.is_quantized:
        return f"The model uses half precision ({form.half}), and is converted and gated in its float32 form"
    said = "The model is quantised, and is converted and gated in its float form"
    return (
        f"{said}, with activations clipped to their ranges but not rounded to {form.levels} levels"
        if form.levels
        else said
    )


def _failure(run: Run) -> str:
    failed = ((output, check) for output in run.outputs for check in output.checks if not check.passed)
    said = (f'output "{one.name}" has {check.value:.3g} where {check.name} is {check.limit:g}' for one, check in failed)
    return next(iter(run.problems), None) or next(said)


def _fix(form: FloatForm, checkpoint_form: str) -> str:
    if not form.is_quantized:
        return "Take half precision out of the model, and check that its answers are still the ones that you want."
    if checkpoint_form == "onnx":
        return GIVE_FLOAT
    return f"{GIVE_FLOAT} Or train it with 8-bit activations."
