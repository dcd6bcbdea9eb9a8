"""`paritygate tune`, from the settings to the report."""

import time
from collections.abc import Iterator

from paritygate.pipeline.errors import GateError, ToolError, UserError
from paritygate.pipeline.layout import PARAMS, ModelPaths, job_file
from paritygate.pipeline.process.workspace import stage_workspace
from paritygate.pipeline.receipts import require_passed
from paritygate.pipeline.settings.plan import Planner
from paritygate.pipeline.tune.builds import Builds, describe
from paritygate.pipeline.tune.save import save_quantize
from paritygate.pipeline.tune.search import Search
from paritygate.schemas.jobs import ConvertJob, TargetGateJob
from paritygate.schemas.params import Quantize


def require_int8(planner: Planner, target: str) -> None:
    if (precision := planner.params.targets[target].precision) != "int8":
        raise UserError(
            f"targets.{target}.precision is {precision}, and `tune` is for int8. Change it, or name another."
        )


def tune(planner: Planner, target: str, budget: float) -> Iterator[str]:
    deadline, model = time.monotonic() + budget, planner.params.targets[target].model
    jobs, paths = planner.model_jobs(model), ModelPaths(model)
    built, gate = jobs[job_file("convert", target)], jobs[job_file("gate_target", target)]
    assert isinstance(built, ConvertJob) and isinstance(gate, TargetGateJob)
    require_passed(paths.export, paths.simplify)
    with stage_workspace(f"tune@{target}") as workspace:
        builds = Builds(built, gate, workspace)
        tuning = Search(builds, deadline).run(builds.calibration.method, built.quantize.keep_float)
    yield f"Before: {describe(tuning.before)}"
    if tuning.after is None and not tuning.closest.size:
        raise ToolError(f"{target}: no method gives an int8 build, and {PARAMS} is unchanged. Use another precision.")
    if tuning.after is None:
        closest = tuning.closest
        raise GateError(
            f"{target}: nothing that was tried in {budget:g} s passes, and {PARAMS} is unchanged. The closest, "
            f"{closest.method} with {len(closest.keep_float)} nodes in float, uses {closest.strain:.0%} of the limits."
            "\n  Fix: a larger --budget, more calibration samples, or a higher precision."
        )
    if tuning.after is tuning.before:
        yield f"✓ {target} passes as it is, so {PARAMS} is unchanged."
        return
    yield f"After:  {describe(tuning.after)}"
    yield f"Both are on the gate's {len(builds.gate_samples)} samples, which the search did not use."
    save_quantize(target, Quantize(method=tuning.after.method, keep_float=tuning.after.keep_float))
    yield f"✓ Wrote method {tuning.after.method} and {len(tuning.after.keep_float)} nodes to {PARAMS}. Next: dvc repro"
