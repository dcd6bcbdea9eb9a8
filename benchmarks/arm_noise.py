"""The noise of correct builds on the emulated Arm CPU, from which the `fp16_arithmetic` limits are set.

It reads what `make zoo` has built, and runs evenly spread samples where the gate runs only the hardest.

python -m benchmarks.arm_noise [SAMPLES] [TARGET...]
"""

import contextlib
import sys

from benchmarks.projects import WORK
from paritygate.pipeline._support.arrays import evenly
from paritygate.pipeline.gate.runs import judge_run
from paritygate.pipeline.places.arm64 import Arm64
from paritygate.pipeline.project.stored import read_job, stored_export, stored_target
from paritygate.pipeline.project.workspaces import stage_workspace
from paritygate.schemas.jobs import TargetGateJob

CHECKS = ["min_cosine", "max_error", "max_sample_error", "max_slice_error", "max_variation_error"]
CHECKS += ["max_systematic_error", "min_agreement"]


def row(target: str, count: int) -> str:
    job, converted = read_job("gate_target", target, TargetGateJob), stored_target(target)
    model, indices = stored_export(job.model), evenly(converted.record.gate_samples, count)
    with (
        stage_workspace("noise") as workspace,
        Arm64().open(converted.runnable(converted.record.interface), workspace) as session,
    ):
        session.samples_per_copy = 2
        outputs = list(session.run_all(model.samples.stored, indices, target))
    run = judge_run(model.references(job.kinds), outputs, indices, job.arm_limits)
    checks = [check for output in run.outputs for check in output.checks]
    worst = [
        (min if name.startswith("min") else max)(
            (one.value for one in checks if one.name == name), default=float("nan")
        )
        for name in CHECKS
    ]
    return f"| {target} | {' | '.join(f'{value:.4g}' for value in worst)} |"


def main(count: str = "8", *targets: str) -> None:
    print(f"| target | {' | '.join(CHECKS)} |")
    for emulated in sorted(WORK.glob("*/artifacts/*/targets/*/output/arm64.outputs")):
        if (target := emulated.parents[1].name) in targets or not targets:
            with contextlib.chdir(emulated.parents[5]):
                print(row(target, int(count)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
