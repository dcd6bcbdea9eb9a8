"""The interface of a backend. `plan` imports it, so it imports nothing heavy."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from paritygate.pipeline._support.errors import ToolError, Unavailable, choose_from, some
from paritygate.pipeline._support.process.child import warm_worker
from paritygate.pipeline._support.process.warm import WarmProcess
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.versions import versions
from paritygate.pipeline.backends.int8 import Decisions, Kernels, Price
from paritygate.pipeline.passes.registry import COMMON_LOWERINGS, LOWERINGS, REPAIRS
from paritygate.pipeline.places.base import Place, Processor, Runnable
from paritygate.pipeline.places.cpu import host_is_arm
from paritygate.pipeline.places.registry import PLACES, kind_of, place_named
from paritygate.pipeline.places.session import Session
from paritygate.schemas.bundle import Runtime
from paritygate.schemas.cost import NpuCost, RepairCost
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.params import App, Arithmetic, Size, Target, Tools
from paritygate.schemas.ports import Interface, Port
from paritygate.schemas.records import LayerKind

if TYPE_CHECKING:
    from paritygate.pipeline._support.arrays import Array, Arrays
    from paritygate.pipeline.backends.adopting import Adoption
    from paritygate.pipeline.cpp.cmake import Toolchain


LOWERED = "lowered"  # the last route: the graph with its rarer operators written in common ones


class UnsupportedOperators(ToolError):
    """The converter or the runtime lacks these operators."""

    def __init__(self, operators: list[str], nodes: Sequence[str] = ()) -> None:
        super().__init__(f"unsupported: {some(operators)}")
        self.operators, self.nodes = operators, nodes  # the nodes at fault, where they are known


class NeedsFixedSizes(ToolError):
    """The route cannot take a graph with dynamic dimensions."""


@dataclass(frozen=True)
class Source:
    """The file that a converter is to read, a repaired ONNX graph or traced TorchScript, with its ports and sizes."""

    route: str
    file: Path
    interface: Interface
    sizes: list[Size]
    repairs: list[str]
    workspace: Workspace
    skipped: Collection[str] = ()  # repairs that must not be made, the backend's own among them
    learnt: dict[str, list[str]] = field(default_factory=dict)  # options that a build turned out to need
    in_fp32: Collection[str] = ()  # for a backend with a switch on each layer: those that a phone must not round
    operators: Collection[str] = ()  # of the graph, before its repairs
    shortcuts: Collection[str] = ()  # of the backend's, those to take

    @property
    def channels_first(self) -> list[str]:
        """The NHWC inputs that the graph takes as NCHW, since a repair has reordered them."""
        is_moved = "channels_last_input" in self.repairs
        return [port.runtime_name for port in self.interface.inputs if is_moved and port.layout == "nhwc"]


@dataclass(frozen=True)
class Calibration:
    """What an int8 build is made from: the samples that set its ranges, the method, and the nodes kept in float."""

    samples: "Sequence[Arrays]"
    method: str
    keep_float: list[str]  # nodes of `graph`
    graph: Path
    has_learned_ranges: bool = False  # the model was quantised, and each Clip in it is an activation's range
    decisions: Decisions | None = None  # paritygate's own; with none, the vendor's quantiser decides
    written: Path | None = None  # the source's graph with the decisions in it


@dataclass
class Build:
    """What a converter has made, apart from its files: their ports, the repairs that it made itself, and warnings."""

    interface: Interface
    repairs: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    session: Session | None = None  # from a backend that can run only the build in memory
    kept_in_fp32: list[str] = field(default_factory=list)
    # For its cost:
    in_int8: list[str] = field(default_factory=list)  # the nodes that multiply in int8, or layers named after them
    weight_bytes: int | None = None  # where the size of its last file would not tell
    activation_width: int | None = None  # the bytes of a value between layers, if not the arithmetic's
    repair_costs: list[RepairCost] = field(default_factory=list)  # of the repairs that it made itself
    npu: NpuCost | None = None


@dataclass(frozen=True)
class LayerInfo:
    """One layer of a built model, with the names of the tensors that it reads and of the first that it writes."""

    name: str
    type: str
    inputs: tuple[str, ...]
    output: str
    weights: int  # how many it multiplies by
    multiplies_inputs: bool  # it is a matrix product of its first two inputs


@dataclass(frozen=True)
class LayerError:
    """One layer's inputs and output on this computer, its output on an Arm CPU, and the relative error that it adds."""

    layer: str
    tensor: str
    inputs: "list[Array]"
    output: "Array"
    on_device: "Array"
    error: float


class Backend(ABC):
    """One runtime with its converter. It turns a `Source` into files, and says how a device is to run them."""

    name: str
    files: tuple[str, ...]
    precisions: tuple[str, ...]
    faults: Mapping[str, str]  # by the graph pass that gets around it, a fault of the converter or the runtime
    faults_seen_in: str  # the tools and versions that have them
    own_repairs: tuple[str, ...] = ()  # that it makes outside the graph, by name; `NAME:` stands for any `NAME:X`
    # Those of them that are faster and less exact, with the operators that each is for. Below fp32, they are tried.
    shortcuts: ClassVar[dict[str, set[str]]] = {}
    methods: tuple[str, ...]  # of int8 calibration; the first is the default
    method_costs: ClassVar[dict[str, float]] = {}  # a build's time, relative to the default method's
    processors: tuple[Processor, ...]
    routes: tuple[str, ...] = ("simplified", "onnx", LOWERED)
    float_precision = "fp32"
    reproducible: Literal["bytes", "outputs"] = "bytes"  # what is identical in a second build
    fixed_threads: int | None = None  # for a runtime whose results depend on the count
    conversion_cost = 1.0  # its time relative to other backends'; a parallel build starts the slowest first
    reads_decisions = False  # it writes the quantiser's decisions itself, and needs no graph with them in it
    runtime_package: str
    input_format: str | None = None  # the tag that an application must put on every input tensor, if there is one
    has_dynamic_shapes = True
    has_dynamic_attention = False  # a Hugging Face encoder converts without a fixed length
    has_layer_switch = False  # it can keep single layers in fp32; a runtime that cannot has its graph rescaled

    @abstractmethod
    def tool_versions(self, tools: Tools) -> dict[str, str]:
        """The version of each tool that it uses. A change in them converts its targets again."""

    @abstractmethod
    def build(
        self, source: Source, job: ConvertJob, precision: str, folder: Path, calibration: Calibration | None = None
    ) -> Build:
        """Converts the source, and writes `files` into the folder. It raises ToolError if it cannot."""

    def kernels(self, method: str) -> Kernels | None:
        """What the quantiser must know of the int8 kernels that a method uses. None for the vendor's own quantiser."""
        return None

    def int8_prices(self, method: str) -> Mapping[LayerKind, Price]:
        """For each kind of layer that the method runs in int8, on a CPU. An NPU's compiler counts for itself."""
        return {}

    def default_methods(self, job: ConvertJob) -> Sequence[str]:
        """The int8 methods that a target without a `method` tries. Where they cost the same, in this order."""
        return self.methods[:1]

    def methods_to_search(self, job: ConvertJob) -> Sequence[str]:
        """The int8 methods that `tune` tries."""
        return self.methods

    def passes_for(self, route: str) -> list[str]:
        """The names of the graph passes that it needs on that route, in the order in which they are applied."""
        needed = {*self.faults, *COMMON_LOWERINGS} if route == LOWERED else self.faults.keys() - LOWERINGS
        return [name for name in REPAIRS if name in needed]

    def runtime_options(self, arithmetic: str) -> dict[str, str | int | bool]:
        """The options with which the runtime computes in "fp16" wherever the processor can, or in "fp32"."""
        return {}

    def runtime(self, arithmetic: str, platform: str | None, tools: Mapping[str, str], interface: Interface) -> Runtime:
        """The runtime that a build is gated with, as its bundle states it. `tools` holds the versions."""
        package, options = self.runtime_package, self.runtime_options(arithmetic) | interface.runtime_options
        return Runtime(package=package, version=tools[package], options=options)

    def computes_in(self, arithmetic: str, runtime: Runtime) -> bool:
        """Whether the runtime's options, as a release states them, select that arithmetic."""
        own, other = (self.runtime_options(one) for one in (arithmetic, "fp32" if arithmetic == "fp16" else "fp16"))
        return all(runtime.options.get(name) == value for name, value in own.items() if value != other[name])

    def runnable(
        self, files: Sequence[Path], interface: Interface, runtime: Runtime, platform: str | None = None
    ) -> Runnable:
        """A build's files and settings, in the form that every place takes."""
        from paritygate.pipeline.cpp.cmake import Adapter

        settings = {"backend": self.name, "platform": platform}
        adapter = Adapter(self.templates, partial(self.cpp_library, files, runtime))
        return Runnable(
            runtime.package, self.worker, files, interface, settings, self.fixed_threads, runtime, adapter=adapter
        )

    def cpp_library(
        self, files: Sequence[Path], runtime: Runtime, toolchain: "Toolchain", workspace: Workspace
    ) -> list[str]:
        """The CMake options that find its runtime's C++ library, for a model's files. It raises Unavailable."""
        if not (sdk := self.stated_sdk(workspace.tools)):
            raise Unavailable(
                f"The C++ needs {self.name}'s own library. Set tools.sdks.{self.name}, or {self._sdk_variable}, "
                "to the folder that holds it and its headers."
            )
        return [f"-D{self.cmake_variable}={sdk}"]

    def stated_sdk(self, tools: Tools) -> Path | None:
        stated = os.environ.get(self._sdk_variable) or tools.sdks.get(self.name)
        return Path(stated).absolute() if stated else None

    @property
    def _sdk_variable(self) -> str:
        return f"PARITYGATE_{self.name.upper()}_SDK"

    @property
    def cmake_variable(self) -> str:
        """What tells a bundle's CMake project where the runtime's library is."""
        return f"{self.name.upper()}_SDK"

    @property
    def devices(self) -> list[str]:
        """The kinds of place that take its models. Every gate uses the first, and a target may list the others."""
        return [kind for kind, place in PLACES.items() if set(place.processors).intersection(self.processors)]

    @property
    def host(self) -> Place:
        return place_named(self.devices[0])

    def open(self, files: Sequence[Path], interface: Interface, arithmetic: str, workspace: Workspace) -> Session[Any]:
        """Loads a build's files on the device that the gate uses.

        An x86 host computes in fp32 whatever it is asked, and the limits expect that. So an Arm host is held to it.
        """
        arithmetic = "fp32" if host_is_arm() else arithmetic
        runtime = self.runtime(arithmetic, None, versions(self.runtime_package), interface)
        return self.host.open(self.runnable(files, interface, runtime), workspace)

    @property
    def runs_on_cpu(self) -> bool:
        """Whether a phone's CPU computes its models, and so the screen and the emulator apply."""
        return Processor.CPU in self.processors

    def arithmetic_of(self, target: Target) -> Arithmetic:
        return target.arithmetic or usual_arithmetic(target.precision)

    def open_screen(
        self, source: Source, files: Sequence[Path], interface: Interface, workspace: Workspace
    ) -> Session[Any]:
        """A build, or the graph that it was made from, on this computer with each tensor rounded to fp16.

        Its worker's `is_crowded` says whether any run so far has had a value near or past the end of fp16's range.
        """
        from paritygate.pipeline.backends.onnx.sessions import open_rounded

        return open_rounded(source.file, source.interface, workspace)

    def layers(self, model: Runnable, workspace: Workspace) -> list[LayerInfo]:
        """The layers that compute from the inputs, in order. Only a backend that runs on a CPU has this."""
        raise NotImplementedError

    def only_layers(
        self, model: Runnable, layers: Sequence[LayerInfo], tensors: "Arrays", workspace: Workspace
    ) -> Runnable:
        """A model that computes just those layers. Its ports are named after `tensors`."""
        raise NotImplementedError

    def tensor_port(self, name: str, dtype: str = "float32") -> Port:
        """The port through which an intermediate tensor is read or given."""
        return Port(name=name, runtime_name=name, shape=[], dtype=dtype, batch_index=0)

    def size_of(self, target: Target, sizes: list[Size]) -> Size | None:
        """The one size that the target is built for, or None if its build takes all the model's `sizes`."""
        return target.size

    def app_in_build(self, target: Target) -> dict[str, App]:
        """The application's constants that are built into the model, so that a change in them means a new build."""
        return {}

    def require_adoptable(self, file: Path) -> None:  # noqa: B027
        """Raises UserError if this computer cannot run such a file."""

    def warm_processes(self, tools: Tools) -> list[WarmProcess]:
        """The warm processes that its conversion and gate will ask for."""
        return [warm_worker(self.worker)]

    def adopt(self, adoption: "Adoption", precision: str) -> Callable[[], Session]:
        """Pairs the ports of a file that was converted elsewhere with the model's, and returns what opens it."""
        raise NotImplementedError

    @property
    def worker(self) -> str:
        """The name of the module that loads and runs a model in the child process."""
        return f"{__package__}.{self.name}.worker"

    @property
    def templates(self) -> Path:
        """The folder with its parts of a bundle: the README's set-up, the C++ adapter, and the CMake that finds it."""
        return Path(__file__).with_name(self.name) / "templates"

    def prepare(self, tools: Tools) -> None:  # noqa: B027
        """Set up whatever the converter needs, before any route is tried."""

    def check(self, target: Target, sizes: list[Size]) -> Iterator[str]:
        """Yields each problem with a target's settings, as `key: what is wrong. The fix.`"""
        if target.precision not in self.precisions:
            yield f"precision: {self.name} has no {target.precision}. Choose from: {', '.join(self.precisions)}."
        if target.route not in ("auto", *self.routes):
            yield f"route: {self.name} cannot take `{target.route}`. Choose from: auto, {', '.join(self.routes)}."
        if target.quantize and target.precision != "int8":
            yield "quantize: applies only to precision: int8. Remove it, or change the precision."
        if target.quantize and (method := target.quantize.method) and method not in self.methods:
            yield f"quantize.method: {self.name} has no method `{method}`. {choose_from(method, self.methods)}"
        for device in target.devices:
            if kind_of(device) not in self.devices[1:]:
                yield f"devices: {self.name} cannot run on `{device}`. {choose_from(device, self.devices[1:])}"
            elif problem := place_named(device).problem():
                yield f"devices: {problem}"
        if target.arithmetic == "fp16" and target.precision == "fp32":
            yield "arithmetic: fp16 is for a lower precision. Use precision: fp16."
        if target.arithmetic == "fp32" and self.float_precision != "fp32":
            yield f"arithmetic: {self.name} has no fp32. Remove it."
        yield from self.check_platform(target)

    def has_precision(self, precision: str, platform: str | None) -> bool:
        return precision in self.precisions

    def check_platform(self, target: Target) -> Iterator[str]:
        if target.platform:
            yield f"platform: {self.name} files are the same for every chip. Remove it."

    def model_files(self, folder: Path) -> list[Path]:
        return [folder / name for name in self.files]


def usual_arithmetic(precision: str) -> Arithmetic:
    """The arithmetic that a phone uses for the float layers of such a build, unless the target sets its own."""
    return "fp32" if precision == "fp32" else "fp16"


def refuse_options(target: Target, reserved: Sequence[str]) -> Iterator[str]:
    """Yields a problem for each of the target's `options` that paritygate sets itself."""
    for name in target.options:
        if name in reserved:
            yield f"options.{name}: paritygate sets this from the other settings. Remove it."
