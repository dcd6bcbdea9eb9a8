"""Equipping the diagnosis of a failed pass that involves fp16, with the fix that holds for this target."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.base import Source
from paritygate.pipeline.backends.layers import layer_errors
from paritygate.pipeline.convert.converted import Converted
from paritygate.pipeline.diagnosis.lab import Fp16Trials
from paritygate.pipeline.diagnosis.wording import fp32_arithmetic_fix
from paritygate.pipeline.judge.trial import Pass
from paritygate.pipeline.model.exported import Graphs
from paritygate.pipeline.passes.registry import FOR_FP16
from paritygate.schemas.verdict import Role

_ON_THE_CPU = "This NPU has no fp32. Rescale that part in the model, or run the model on the board's CPU with ncnn."


def fp16_trials(
    failed: Pass, converted: Converted, graphs: Graphs, source: Callable[[], Source], workspace: Workspace
) -> Fp16Trials | None:
    """None where the pass neither stored nor computed in fp16. `source` makes the converter's input again."""
    job, backend, done = converted.job, converted.backend, converted.record
    is_fitted = bool(set(FOR_FP16).intersection(done.repairs))

    def graph() -> Path:
        """With its repairs, so that a layer which they have mended is not blamed."""
        repaired = (is_fitted or "fp16_masks" in done.repairs) and "channels_last_input" not in done.repairs
        return source().file if repaired else graphs.of_route(done.route).onnx

    if failed.arm or failed.run.name == Role.SCREEN:
        fix = fp32_arithmetic_fix(job.target, backend.runtime_options("fp32"))
        if skipped := [name for name in job.skip_repairs if name.startswith(("fp16_", "fp32_", "whole_", "native_"))]:
            fix += f" Or take {', '.join(skipped)} out of skip_repairs."
        model = converted.runnable(done.interface)
        errors = partial(layer_errors, backend, model, device=failed.arm, workspace=workspace) if failed.arm else None
        return Fp16Trials(graph, fix, errors, is_the_only_suspect=True)
    if failed.precision == "fp16" and failed.run.name in ("model", "float_build"):
        has_fp32 = backend.float_precision == "fp32"
        return Fp16Trials(graph, f"Set `precision: fp32` on targets.{job.target}." if has_fp32 else _ON_THE_CPU)
    return None
