"""The one interface behind which every backend sits. `plan` imports it, so it stays light."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from paritygate.pipeline.errors import ToolError, some
from paritygate.pipeline.process.workspace import Workspace
from paritygate.pipeline.settings.load import choose_from
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.params import Size, Target, Tools
from paritygate.schemas.ports import Interface

if TYPE_CHECKING:
    from paritygate.pipeline.arrays import Arrays
    from paritygate.pipeline.backends.adopting import Adoption
    from paritygate.pipeline.backends.session import Session


class UnsupportedOperators(ToolError):
    def __init__(self, operators: list[str]) -> None:
        super().__init__(f"unsupported: {some(operators)}")
        self.operators = operators


@dataclass(frozen=True)
class Source:
    """What one route offers a converter: a repaired ONNX graph, or traced TorchScript."""

    route: str
    file: Path
    interface: Interface
    sizes: list[Size]
    repairs: list[str]
    workspace: Workspace
    learnt: dict[str, list[str]] = field(default_factory=dict)  # options that a build turned out to need


@dataclass(frozen=True)
class Calibration:
    samples: "Sequence[Arrays]"
    method: str
    keep_float: list[str]  # nodes of `graph`
    graph: Path


@dataclass
class Build:
    interface: Interface
    repairs: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    session: "Session | None" = None  # from a backend that can run only the build in memory


class Backend(ABC):
    name: str
    files: tuple[str, ...]
    precisions: tuple[str, ...]
    repairs: tuple[str, ...]  # modules of pipeline/repairs, in order
    methods: tuple[str, ...]  # of int8 calibration; the first is the default
    method_costs: ClassVar[dict[str, float]] = {}  # the time of a build, where it is not the default method's
    devices: tuple[str, ...] = ()
    routes: tuple[str, ...] = ("simplified", "onnx")
    float_precision = "fp32"
    dynamic_shapes = True
    runs_saved_files = True
    repeats_bytes = True
    fixed_threads: int | None = None  # for a runtime whose results depend on the count
    slow_to_convert = False  # a parallel build starts such targets first
    quantizes_every_tensor = True  # and not only the inputs of convolutions and matrix products
    runtime_package: str

    @abstractmethod
    def tool_versions(self, tools: Tools) -> dict[str, str]: ...

    @abstractmethod
    def build(
        self, source: Source, job: ConvertJob, precision: str, folder: Path, calibration: Calibration | None = None
    ) -> Build:
        """Write `files` into the folder, or raise ToolError."""

    def open(
        self,
        files: Sequence[Path],
        interface: Interface,
        precision: str,
        device: str,
        workspace: Workspace,
        platform: str | None = None,
    ) -> "Session":
        from paritygate.pipeline.backends.session import Session
        from paritygate.pipeline.process.child import Child

        child = Child(self.runtime_package, self.worker, replace(workspace, fixed_threads=self.fixed_threads))
        return Session.load(child, files, interface, device, precision=precision)

    def adopt(self, adoption: "Adoption", precision: str) -> Callable[[], "Session"]:
        """How to open a file that was converted elsewhere. Every backend that runs saved files has this."""
        raise NotImplementedError

    @property
    def worker(self) -> str:
        """The module that runs in the child process. Beside it, runner.py is the heart of a release's run.py."""
        return f"{__package__}.{self.name}.worker"

    def prepare(self, tools: Tools) -> None:  # noqa: B027
        """Set up whatever the converter needs, before any route is tried."""

    def check(self, target: Target) -> Iterator[str]:
        """Problems with a target's settings, each as `key: what is wrong. The fix.`"""
        if target.precision not in self.precisions:
            yield f"precision: {self.name} has no {target.precision}. Choose from: {', '.join(self.precisions)}."
        if target.route not in ("auto", *self.routes):
            yield f"route: {self.name} cannot take `{target.route}`. Choose from: auto, {', '.join(self.routes)}."
        if target.quantize and target.precision != "int8":
            yield "quantize: applies only to precision: int8. Remove it, or change the precision."
        if target.quantize and (method := target.quantize.method) and method not in self.methods:
            yield f"quantize.method: {self.name} has no method `{method}`. {choose_from(method, self.methods)}"
        for device in target.devices:
            if device.partition(":")[0] not in self.devices:
                yield f"devices: {self.name} cannot run on `{device}`. {choose_from(device, self.devices)}"
        yield from self.check_platform(target)

    def check_platform(self, target: Target) -> Iterator[str]:
        if target.platform:
            yield f"platform: {self.name} files are the same for every chip. Remove it."

    def model_files(self, folder: Path) -> list[Path]:
        return [folder / name for name in self.files]


def refuse_options(target: Target, reserved: Sequence[str]) -> Iterator[str]:
    for name in target.options:
        if name in reserved:
            yield f"options.{name}: paritygate sets this from the other settings. Remove it."
