"""Loading a release's one target in its runtime, to run it on inputs that the gate has not seen."""

from paritygate.pipeline._support.process.workspace import Workspace, outside_workspace
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.base import usual_arithmetic
from paritygate.pipeline.release.agreement import agreements
from paritygate.pipeline.release.contents import read_manifest
from paritygate.pipeline.release.released import Released
from paritygate.pipeline.release.shared_inputs import samples_at
from paritygate.schemas.params import Tools
from paritygate.schemas.ports import Interface


def released_model(result, tmp_path):
    (target,) = result.manifest.targets.values()
    (log := tmp_path / "log").touch()
    files = [result.release / name for name in target.files]
    ports = Interface(inputs=target.inputs, outputs=target.outputs)
    workspace = Workspace(tmp_path, log, Tools())
    return backend_named(target.backend).open(files, ports, usual_arithmetic(target.precision), workspace)


def agreement_between(release, first, second, samples):
    """What `diff --samples` would find, had one of these targets taken the other's place."""
    old, new = (Released(release, read_manifest(release), name) for name in (first, second))
    with outside_workspace("test") as workspace:
        return agreements(old, new, samples_at(samples, old, new, workspace), None, workspace)
