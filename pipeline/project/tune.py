"""`paritygate tune`, from the settings to the report."""

from collections.abc import Iterator

from paritygate.pipeline._support.errors import GateError, ToolError, UserError
from paritygate.pipeline.convert.tune import tune_target
from paritygate.pipeline.project.layout import PARAMS, ModelPaths
from paritygate.pipeline.project.receipts import require_passed
from paritygate.pipeline.project.settings.plan import Planner
from paritygate.pipeline.project.settings.save import save_quantize
from paritygate.pipeline.project.stored import stored_graphs
from paritygate.pipeline.project.workspaces import stage_workspace
from paritygate.pipeline.quantize.results import describe
from paritygate.pipeline.quantize.search import Tuning
from paritygate.schemas.params import Quantize


def require_int8(planner: Planner, target: str) -> None:
    job = planner.model_jobs(planner.params.targets[target].model).convert[target]
    if all(one.precision != "int8" for one in job.networks.values()):
        raise UserError(
            f"targets.{target}.precision is {job.precision}, and `tune` is for int8. Change it, or name another."
        )


def tune(planner: Planner, target: str, budget: float) -> Iterator[str]:
    """Tunes the target, writes what passes to params.yaml, and yields the lines to print."""
    model = planner.params.targets[target].model
    jobs, paths = planner.model_jobs(model), ModelPaths(model)
    require_passed(paths.export, paths.simplify)
    with stage_workspace(f"tune@{target}") as workspace:
        tunings = tune_target(jobs.convert[target], jobs.gate_target[target], stored_graphs(model), budget, workspace)
    for name, tuning in tunings.items():
        yield from _outcome(jobs.convert[target].part(name).target, tuning)
    changed = {name: one.after for name, one in tunings.items() if one.after and one.after is not one.before}
    if not changed:
        yield f"✓ {target} passes as it is, so {PARAMS} is unchanged."
    for name, after in changed.items():
        save_quantize(target, name, Quantize(method=after.method, keep_float=after.keep_float))
        written = f"method {after.method} and {len(after.keep_float)} nodes{f' for {name}' * bool(name)}"
        yield f"✓ Wrote {written} to {PARAMS}. Next: dvc repro"


def _outcome(target: str, tuning: Tuning) -> Iterator[str]:
    """The lines on one network. It raises an error if none of its builds passes."""
    yield f"Before: {describe(tuning.before)}" + f" ({target})" * (".parts." in target)
    if tuning.after is None and not tuning.closest.size:
        raise ToolError(f"{target}: no method gives an int8 build, and {PARAMS} is unchanged. Use another precision.")
    if tuning.after is None:
        closest, methods = tuning.closest, ", ".join(dict.fromkeys(one.method for one in tuning.tried))
        most = max(len(one.keep_float) for one in tuning.tried)
        raise GateError(
            f"{target}: none of {len(tuning.tried)} builds passes, and {PARAMS} is unchanged. They had "
            f"the methods {methods}, and up to {most} nodes in float. The closest, {closest.method} with "
            f"{len(closest.keep_float)}, uses {closest.limit_use:.0%} of the limits on the search's samples.\n  Fix: "
            f"{'a larger --budget, ' * tuning.ran_out_of_time}more calibration samples, or a higher precision."
        )
    if tuning.after is not tuning.before:
        yield f"After:  {describe(tuning.after)}"
        yield "Both are on the gate's samples, which the search did not use."
