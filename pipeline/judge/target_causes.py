"""Equipping the diagnosis of a target whose single calls are wrong, with the fixes that hold for that target."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from paritygate.pipeline.convert.bisection import Bisection
from paritygate.pipeline.convert.built import Built
from paritygate.pipeline.convert.fixes import untried_fixes
from paritygate.pipeline.convert.sources import repair_graph
from paritygate.pipeline.diagnosis.lab import Fp16Trials, RepairTrials
from paritygate.pipeline.diagnosis.wording import fp32_arithmetic_fix
from paritygate.pipeline.evaluate.engine import Evaluation
from paritygate.pipeline.evaluate.network import Network
from paritygate.pipeline.evaluate.trials import Trial
from paritygate.pipeline.gate.runs import worst_error
from paritygate.pipeline.judge.gate import Gate
from paritygate.pipeline.passes.node_names import module_of
from paritygate.pipeline.passes.registry import FOR_FP16, REPAIRS
from paritygate.pipeline.places.host import Host
from paritygate.schemas.jobs import ALONE
from paritygate.schemas.verdict import Cause

_ON_THE_CPU = "This NPU has no fp32. Rescale that part in the model, or run the model on the board's CPU with ncnn."


def explain_target(
    gate: Gate, built: Built, evaluation: Evaluation, in_float: Evaluation, equipment: dict[str, Any]
) -> None:
    """Adds the causes of the evaluation's wrong trial, if it has one. `in_float` is that of the float build."""
    if not (failed := evaluation.wrong):
        return
    converted, verdict, on_host = built.converted, gate.verdict, isinstance(failed.place, Host)
    done, backend, is_float_build = converted.record, converted.backend, evaluation is in_float
    precision = backend.float_precision if is_float_build else converted.job.precision
    if is_float_build:
        verdict.notes.append(f"The conversion is wrong in {precision}, before any precision is given up.")
    elif not on_host and not failed.recording.in_fp16:
        verdict.notes.append(f"It passes on {backend.host.describe()}, so the fault is {failed.place.name}'s own.")
    others, verdict.causes = verdict.causes, []  # a device's crash or its latency is not the first thing to mend
    gate.explain(
        evaluation,
        built.graphs.of_route(done.route).onnx,
        precision,
        derived=done.interface if built.app and not is_float_build else None,
        float_error=worst_error(in_float.trials[0].run) if in_float.trials and on_host and not is_float_build else None,
        repairs=_repair_trials(built, precision, not is_float_build) if on_host else None,
        fp16=_fp16_trials(built, evaluation.model.networks[ALONE], failed, precision),
        another_way=untried_fixes(built.graphs.model, converted.job),
        has_higher_precision=backend.float_precision == "fp32",
        **equipment,
    )
    if on_host and not done.right_in_float:
        verdict.causes[0] = _with_its_node(verdict.causes[0], built)
    verdict.causes += others


def _with_its_node(cause: Cause, built: Built) -> Cause:
    """Where the diagnosis has found no layer, shorter and shorter builds may."""
    job, graphs = built.converted.job, built.graphs
    if cause.kind not in ("unknown", "operator") or cause.node:
        return cause
    if not (node := Bisection(job, graphs, built.converted.record.route, built.workspace).find()):
        return cause
    return Cause(
        kind="operator",
        message=f"The conversion first goes wrong at {node.describe(graphs, built.workspace)}: "
        "a build that ends before it is right.",
        fix=untried_fixes(graphs.model, job),
        node=node.node,
        module=module_of(node.node),
    )


def _repair_trials(built: Built, precision: str, as_app: bool) -> RepairTrials | None:
    done, job = built.converted.record, built.converted.job
    suspects = {*REPAIRS, *built.converted.backend.shortcuts}.difference(FOR_FP16)
    if not (names := [name for name in done.repairs if name in suspects]):
        return None

    def disprove(indices: Sequence[int]) -> dict[str, str]:
        skipped, workspace = [*job.skip_repairs, *done.left_out], built.workspace.inside("proof")
        return repair_graph(built.graphs, job, done.route, skipped, indices, workspace).disproved

    return RepairTrials(names, disprove, partial(built.rebuild, precision, as_app) if done.right_in_float else None)


def _fp16_trials(built: Built, network: Network, failed: Trial, precision: str) -> Fp16Trials | None:
    """None where the trial neither stored nor computed in fp16."""
    job, backend, done = built.converted.job, built.converted.backend, built.converted.record

    def graph() -> Path:
        """With its repairs, so that a layer which they have mended is not blamed."""
        repaired = {*FOR_FP16, "fp16_masks"}.intersection(done.repairs) and "channels_last_input" not in done.repairs
        return built.source().file if repaired else built.graphs.of_route(done.route).onnx

    if failed.recording.in_fp16:
        fix = fp32_arithmetic_fix(job.target, backend.runtime_options("fp32"))
        if skipped := [name for name in job.skip_repairs if name.startswith(("fp16_", "fp32_", "whole_", "native_"))]:
            fix += f" Or take {', '.join(skipped)} out of skip_repairs."
        errors = None if failed.is_estimate else partial(network.layer_errors, failed.place)
        return Fp16Trials(graph, fix, errors, is_the_only_suspect=True)
    if precision == "fp16" and isinstance(failed.place, Host):
        has_fp32 = backend.float_precision == "fp32"
        return Fp16Trials(graph, f"Set `precision: fp32` on targets.{job.target}." if has_fp32 else _ON_THE_CPU)
    return None
