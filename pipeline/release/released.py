"""A model in a release, as something to run on this computer. None of the release's own code is used."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.files import read_json
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.versions import installed_version
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.layers import Layers
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.bundle.write import SPEC
from paritygate.pipeline.evaluate.network import Network
from paritygate.pipeline.runtime.contract import Refused, require_accepted
from paritygate.schemas.bundle import Bundle, Runtime
from paritygate.schemas.contract import Contract
from paritygate.schemas.manifest import Manifest
from paritygate.schemas.ports import Interface


@dataclass(frozen=True)
class Released:
    """A target of one network's `manifest`, or with no `target`, its ONNX graph."""

    folder: Path
    manifest: Manifest
    target: str | None = None

    @property
    def files(self) -> list[Path]:
        names = self.manifest.targets[self.target].files if self.target else [self.manifest.onnx.file]
        return [self.folder / name for name in names]

    @property
    def runs_here(self) -> bool:
        return not self.target or backend_named(self.manifest.targets[self.target].backend).runs_on_cpu

    @cached_property
    def bundle(self) -> Bundle | None:
        return read_json(self.files[0].with_name(SPEC), Bundle, "Copy the release again.") if self.target else None

    @property
    def interface(self) -> Interface:
        graph = self.manifest.onnx
        return self.bundle.interface if self.bundle else Interface(inputs=graph.inputs, outputs=graph.outputs)

    @property
    def state(self) -> dict[str, str]:
        return self.manifest.settings.get("state", {})

    def accepts(self, sample: Arrays) -> bool:
        """Whether run.py would take that input."""
        graph = self.manifest.onnx
        contract = (self.bundle.accepts if self.bundle else graph.export_gate.accepts) or Contract()
        types = {port.name: port.dtype for port in graph.inputs} | contract.types
        spec = {"state": self.state, "accepts": contract.model_dump() | {"types": types}}
        try:
            require_accepted(sample, self.interface.model_dump(include={"inputs"}) | spec)
        except Refused:
            return False
        return True

    def network(self, interface: Interface, workspace: Workspace) -> Network:
        """A target gets this computer's version of its runtime, and the options that its own run.py sets."""
        if not self.target:
            return Network(partial(open_onnx, self.files[0], interface, workspace, optimize=True))
        target = self.manifest.targets[self.target]
        assert target.runtime
        backend, package = backend_named(target.backend), target.runtime.package
        known = {name: one for name, one in target.runtime.options.items() if name in backend.runtime_options("fp32")}
        runtime = Runtime(package=package, version=installed_version(package) or target.runtime.version, options=known)
        ports = interface.model_copy(update={"runtime_options": known})
        shipped = backend.runnable(self.files, ports, runtime, target.platform)
        return Network(
            partial(backend.host.open, shipped, workspace),
            shipped,
            asks_for_fp16=backend.runs_on_cpu and backend.computes_in("fp16", runtime),
            layers=lambda sample: Layers(backend, shipped, sample, workspace),
        )
