"""The emulator with its plugin and without, on a sample of each target that `make zoo` has emulated whole.

python -m benchmarks.emulator [TARGET...]
"""

import contextlib
import os
import sys
import time
from unittest.mock import patch

from benchmarks.projects import WORK
from paritygate.pipeline.places.arm64 import Arm64
from paritygate.pipeline.places.emulator import environment
from paritygate.pipeline.places.emulator.results import SIZE_VARIABLE
from paritygate.pipeline.project.stored import stored_export, stored_target
from paritygate.pipeline.project.workspaces import stage_workspace


def emulated(target: str) -> tuple[float, bytes]:
    """The seconds from the emulator's start to the end of one sample, and the outputs."""
    converted = stored_target(target)
    sample = stored_export(converted.job.model).samples.stored[converted.record.gate_samples[0]]
    with (
        stage_workspace("emulator") as workspace,
        Arm64().open(converted.runnable(converted.record.interface), workspace) as session,
    ):
        start, outputs = time.monotonic(), session.run(sample)
        return time.monotonic() - start, b"".join(one.tobytes() for one in outputs.values())


def main(*targets: str) -> None:
    os.environ[SIZE_VARIABLE] = "0"
    for recorded in sorted(WORK.glob("*/artifacts/*/targets/*/output/arm64.outputs")):
        if (target := recorded.parents[1].name) in targets or not targets:
            with contextlib.chdir(recorded.parents[5]):
                quick, outputs = emulated(target)
                with patch.object(environment, "with_quick_arithmetic", lambda python, *_: python):
                    slow, wanted = emulated(target)
            bits = "the same bits" if outputs == wanted else "OTHER BITS"
            print(f"{target:24}{quick:6.1f} s against {slow:6.1f} s, {slow / quick:4.1f}× as fast, {bits}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
