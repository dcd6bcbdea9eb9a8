"""Loading a release's one target in its runtime, to run it on inputs that the gate has not seen."""

from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.base import usual_arithmetic
from paritygate.schemas.params import Tools
from paritygate.schemas.ports import Interface


def released_model(result, tmp_path):
    (target,) = result.manifest.targets.values()
    (log := tmp_path / "log").touch()
    files = [result.release / name for name in target.files]
    ports = Interface(inputs=target.inputs, outputs=target.outputs)
    workspace = Workspace(tmp_path, log, Tools())
    return backend_named(target.backend).open(files, ports, usual_arithmetic(target.precision), workspace)
