"""Finding the cheapest setting with which a whole that has failed is right, by building it that way."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.files import fresh_folder
from paritygate.pipeline._support.progress import quiet, working
from paritygate.pipeline.backends import CPU_FALLBACK, backend_named
from paritygate.pipeline.convert.built import Built
from paritygate.pipeline.convert.target import convert_target
from paritygate.pipeline.gate.arm_limits import arm_limits
from paritygate.pipeline.gate.limits import for_the_whole, merged_limits
from paritygate.pipeline.judge.whole.base import Outcome, Plan, Whole
from paritygate.pipeline.judge.whole.places import on_the_host, on_the_screen
from paritygate.schemas.jobs import ConvertJob, TargetGateJob
from paritygate.schemas.params import Precision, Quantize

Change = dict[str, Any]  # keys of a target


def tried_fix(
    whole: Whole, networks: Mapping[str, Built], blamed: Sequence[str], host: Plan, failed: Outcome, job: TargetGateJob
) -> str:
    """The first change to the blamed networks, or else to all, with which the whole passes here and on the screen."""
    own, tried = networks[blamed[0]].converted.job, []
    are_alike = len({(one.converted.job.precision, one.converted.job.arithmetic) for one in networks.values()}) == 1
    for change in _more_exact(networks[blamed[0]], is_right_here=failed.plan.name != host.name):
        setting = " and ".join(f"`{key}: {value}`".replace("'", "") for key, value in change.items())
        tried.append(setting)
        subsets = [list(networks)] if "backend" in change else [blamed, list(networks)]
        for names in dict.fromkeys(map(tuple, subsets)):
            with working(f"Trying {setting}"), quiet(), suppress(ToolError):
                changed = {name: _converted(whole, networks[name], change) for name in names}
                if (error := _error_if_right(whole, networks, {**networks, **changed}, host, job)) is None:
                    continue
                is_all = len(names) == len(networks) and (are_alike or "backend" in change)
                keys = [job.target] if is_all else [changed[one].converted.job.target for one in names]
                where = " and ".join(f"targets.{key}" for key in keys)
                how = ", without `platform`, to run it on the board's CPU" * ("backend" in change)
                how += ", without `quantize`" * ("precision" in change and own.quantize != Quantize())
                return f"Set {setting} on {where}{how}. With that the whole passes here, with error {error:.2g}."
    said = f"It fails with {', with '.join(tried)} too. " if tried else ""
    way = (
        "reset its state sooner, and gate streams of that length"
        if whole.can_stop_early
        else "allow for that in the target's `gate`"
    )
    return f"{said}Make the model less sensitive to rounding, or {way}."


def _more_exact(built: Built, is_right_here: bool) -> Iterator[Change]:
    job, backend, quantization = built.converted.job, built.converted.backend, built.converted.record.quantization
    if built.converted.is_fp16_on_arm and is_right_here:
        yield {"arithmetic": "fp32"}
    methods = list(backend.default_methods(job))
    if quantization and quantization.method in methods:
        yield from ({"quantize": {"method": one}} for one in methods[methods.index(quantization.method) + 1 :])
    if job.precision.startswith("int") and backend.has_precision("fp16", job.platform):
        yield {"precision": "fp16"}
        if built.converted.is_fp16_on_arm:
            yield {"precision": "fp16", "arithmetic": "fp32"}
    if backend.float_precision != "fp32":
        yield {"backend": CPU_FALLBACK, "precision": "fp32"}
    elif job.precision != "fp32":
        yield {"precision": "fp32"}


def _changed(job: ConvertJob, change: Change, built: Built) -> ConvertJob:
    update: dict[str, Any] = {**change, "emulate": "never"}
    if change.keys() & {"quantize", "precision"}:
        update["quantize"] = Quantize(**change.get("quantize", {}))
    if change.get("precision") == "fp32":
        update["arithmetic"] = "fp32"
    if "backend" in change:
        tools = job.tools | backend_named(change["backend"]).tool_versions(built.workspace.tools)
        update |= {"tools": tools, "platform": None, "options": {}, "app": {}, "route": "auto"}
    return job.model_copy(update=update)


def _converted(whole: Whole, built: Built, change: Change) -> Built:
    job, folder = _changed(built.converted.job, change, built), fresh_folder(whole.new_file().with_suffix(""))
    workspace = replace(built.workspace, scratch=fresh_folder(folder / "scratch"))
    converted = convert_target(job, built.graphs, folder, folder / "handover.bin", workspace)
    return Built(built.graphs, converted, built.app, workspace)


def _error_if_right(
    whole: Whole, before: Mapping[str, Built], networks: Mapping[str, Built], host: Plan, job: TargetGateJob
) -> float | None:
    """On the limits that the target would then have."""
    was, precision = (
        max((one.converted.job.precision for one in side.values()), key=get_args(Precision).index)
        for side in (before, networks)
    )
    limits = host.limits if precision == was else for_the_whole(merged_limits(precision))
    on_arm = job.arm_limits if precision == was and job.arm_limits else arm_limits(precision)
    errors = []
    for plan in filter(
        None, [on_the_host(networks, host.indices, limits), on_the_screen(networks, host.indices, on_arm)]
    ):
        if not (run := whole.judge(plan).run).passed:
            return None
        errors += [output.error for output in run.outputs]
    return max(errors)
