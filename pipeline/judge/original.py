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
    if not form.compared:
        yield f"{_described(form)} is what is converted and gated."
        return
    # int8's limits leave room for the noise of 8 bits. Coarser rounding is part of what the model computes.
    precision = "fp16" if 0 < form.levels < FINE_ROUNDING else "int8"
    original = read_samples(gate.model.folder / ORIGINAL)
    run = judge_run(gate.references, original, form.compared, merged_limits(precision))
    if not run.passed:
        raise UserError(
            f"models.{gate.job.model}: {_described(form)} is too far from the original to be converted in its place. "
            f"By {precision}'s default limits, {_failure(run)}.\n  Fix: {_fix(form, gate.model.record.form)}"
        )
    yield f"{_described(form)} is what is converted and gated, and is {worst_error(run):.2g} off the original."


def _described(form: FloatForm) -> str:
    if not form.is_quantized:
        return f"The model uses half precision ({form.half}). Its float32 form"
    clips = f", which clips activations to their ranges but does not round them to {form.levels} levels,"
    return f"The model is quantised. Its float form{clips if form.levels else ''}"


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
