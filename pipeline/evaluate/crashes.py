"""The cause for a run that broke off."""

from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.places.arm64 import Arm64
from paritygate.pipeline.places.base import Place
from paritygate.schemas.verdict import Cause


def crash_cause(device: Place | None, reason: str, workspace: Workspace) -> Cause:
    """For a run that broke off on that device, or with None on the fp16 screen."""
    fix = f"See {workspace.log}, and check the connection, the free memory and the runtime's version."
    if not device:
        fix = "Run again. If it repeats, set `arithmetic: fp32` on the target, or list an Arm board under `devices`."
    elif isinstance(device, Arm64):
        fix = "Set `arithmetic: fp32` on the target, which avoids the runtime's fp16 code."
    place = device.describe() if device else "the fp16 screen"
    return Cause(kind="crash", message=f"On {place}: {reason}.", fix=fix)
