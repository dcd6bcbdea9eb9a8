"""Bringing the manifest of an earlier release up to date, so that no other code needs to know its age."""

from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.gate.arm_limits import arm_limits
from paritygate.pipeline.gate.verdicts import set_headline
from paritygate.schemas.manifest import Manifest, ReleasedTarget
from paritygate.schemas.ports import Interface

_FP16_BY_DEFAULT = {"ncnn"}


def migrated(manifest: Manifest) -> Manifest:
    """Changes the manifest in place, and returns it. The file stays as it is."""
    for model in manifest, *manifest.parts.values():
        for target in model.targets.values():
            if target.gate.error_on is None:  # up to 0.8, its figures were this computer's and not the worst place's
                set_headline(target.gate)
            if not model.parts:
                _state_the_runtime(target)
    return manifest


def _state_the_runtime(target: ReleasedTarget) -> None:
    """The first releases set no options, so each runtime ran with its own defaults. They had no limits for Arm."""
    backend = backend_named(target.backend)
    if target.runtime is None:
        arithmetic = "fp16" if target.precision != "fp32" and target.backend in _FP16_BY_DEFAULT else "fp32"
        ports = Interface(inputs=target.inputs, outputs=target.outputs)
        target.runtime = backend.runtime(arithmetic, target.platform, target.tools, ports)
    if target.arm_limits is None and backend.runs_on_cpu and backend.computes_in("fp16", target.runtime):
        target.arm_limits = arm_limits(target.precision, target.limits)
