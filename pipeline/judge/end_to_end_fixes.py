"""Finding the cheapest setting with which a whole that has failed is right, by building it that way."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, get_args

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.progress import quiet, working
from paritygate.pipeline.backends import CPU_FALLBACK, backend_named
from paritygate.pipeline.convert.built import Built, converted_aside, places_for
from paritygate.pipeline.evaluate.drivers.streams import StreamLoop
from paritygate.pipeline.evaluate.engine import Evaluation, evaluate
from paritygate.pipeline.evaluate.model import Model
from paritygate.pipeline.evaluate.trials import Trial
from paritygate.pipeline.gate.arm_limits import arm_limits
from paritygate.pipeline.gate.limits import end_to_end_limits, merged_limits
from paritygate.pipeline.gate.runs import worst_error
from paritygate.pipeline.places.host import Host
from paritygate.schemas.jobs import TargetGateJob
from paritygate.schemas.params import Precision, Quantize

Change = dict[str, Any]  # keys of a target


def more_exact_setting(
    networks: Mapping[str, Built], job: TargetGateJob, evaluation: Evaluation, failed: Trial, blamed: Sequence[str]
) -> tuple[str, bool]:
    """The first change to the blamed networks, or else to all, with which the whole passes here and on the screen.

    If there is none, it returns what is left to try, and False.
    """
    own, tried = networks[blamed[0]].converted.job, []
    are_alike = len({(one.converted.job.precision, one.converted.job.arithmetic) for one in networks.values()}) == 1
    for change in _more_exact(networks[blamed[0]], is_right_here=not isinstance(failed.place, Host)):
        setting = " and ".join(f"`{key}: {value}`".replace("'", "") for key, value in change.items())
        tried.append(setting)
        subsets = [list(networks)] if "backend" in change else [blamed, list(networks)]
        for names in dict.fromkeys(map(tuple, subsets)):
            with working(f"Trying {setting}"), quiet(), suppress(ToolError):
                changed = {name: _converted(networks[name], change) for name in names}
                if (error := _error_if_right(evaluation, networks, {**networks, **changed})) is None:
                    continue
                is_all = len(names) == len(networks) and (are_alike or "backend" in change)
                keys = [job.target] if is_all else [changed[one].converted.job.target for one in names]
                where = " and ".join(f"targets.{key}" for key in keys)
                how = ", without `platform`, to run it on the board's CPU" * ("backend" in change)
                how += ", without `quantize`" * ("precision" in change and own.quantize != Quantize())
                return f"Set {setting} on {where}{how}. With that the whole passes here, with error {error:.2g}.", True
    said = f"It fails with {', with '.join(tried)} too. " if tried else ""
    way = (
        "reset its state sooner, and gate streams of that length"
        if isinstance(evaluation.model.driver, StreamLoop)
        else "allow for that in the target's `gate`"
    )
    return f"{said}Make the model less sensitive to rounding, or {way}.", False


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


def _converted(built: Built, change: Change) -> Built:
    job, update = built.converted.job, dict(change)
    if change.keys() & {"quantize", "precision"}:
        update["quantize"] = Quantize(**change.get("quantize", {}))
    if change.get("precision") == "fp32":
        update["arithmetic"] = "fp32"
    if "backend" in change:
        tools = job.tools | backend_named(change["backend"]).tool_versions(built.workspace.tools)
        update |= {"tools": tools, "platform": None, "options": {}, "app": {}, "route": "auto"}
    return converted_aside(job.model_copy(update=update), built.graphs, built.workspace, built.app)


def _error_if_right(failed: Evaluation, before: Mapping[str, Built], builds: Mapping[str, Built]) -> float | None:
    """On the limits that the target would then have."""
    was, precision = (
        max((one.converted.job.precision for one in side.values()), key=get_args(Precision).index)
        for side in (before, builds)
    )
    limits = failed.limits if precision == was else end_to_end_limits(merged_limits(precision))
    on_arm = failed.arm_limits if precision == was else arm_limits(precision)
    model = Model({name: one.network() for name, one in builds.items()}, failed.model.driver)
    places = [place for place in places_for(builds.values()) if place.budget == math.inf]
    evaluation = evaluate(model, failed.indices, places, limits, failed.workspace, on_arm)
    return max(worst_error(one.run) for one in evaluation.trials) if evaluation.passed else None
