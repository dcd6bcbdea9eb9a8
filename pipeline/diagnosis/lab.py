"""What a diagnosis can experiment with. `compare` has nothing but outputs; a gate in the pipeline has it all."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.base import LayerError
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.places.session import Session
from paritygate.schemas.ports import Interface

if TYPE_CHECKING:
    from paritygate.pipeline.model.exporters.worker import Worker as TorchWorker

Opener = Callable[[], AbstractContextManager[Session]]


@dataclass(frozen=True)
class RepairTrials:
    """The graph repairs in a candidate, and the two experiments that can blame one."""

    names: list[str]
    disprove: Callable[[Sequence[int]], dict[str, str]]  # from samples to each repair that changes the model on them
    open_without: Callable[[list[str]], Session] | None  # None where the conversion has tried that already


@dataclass(frozen=True)
class Fp16Trials:
    """For a candidate that stores or computes in fp16: the experiments that can blame that, and the cure."""

    graph: Callable[[], Path]  # that it was made from
    fix: str
    layer_errors: Callable[[Arrays], list[LayerError]] | None = None  # for one sample, on the Arm CPU that failed
    is_the_only_suspect: bool = False  # the same file passes in fp32 arithmetic


@dataclass
class Lab:
    """The models, graphs and samples that hypotheses may run. A session is opened when it is first asked for."""

    workspace: Workspace
    interface: Interface  # of the source model
    samples: Sequence[Arrays]  # as stored: images are pixels
    graph: Path | None  # an ONNX graph that is known to be right
    open_candidate: Opener | None = None
    open_torch: "Callable[[], Session[TorchWorker]] | None" = None
    candidate_graph: Path | None = None  # where the candidate is itself an ONNX graph
    derived: Interface | None = None  # the candidate's own constants, where `app` has replaced them
    float_error: float | None = None  # of the same conversion before its precision was lowered, if that passed
    may_be_traced: bool = False  # no graph has been shown to follow all of the model's branches
    target: str | None = None  # the candidate's name, if `paritygate tune` can work on it
    another_way: str = "Convert it with other options, or write that operation another way."  # for a wrong operator
    has_higher_precision: bool = True
    repairs: RepairTrials | None = None
    fp16: Fp16Trials | None = None
    keep: Path | None = None  # where a failing subgraph is saved
    resources: ExitStack = field(default_factory=ExitStack)
    _open: dict[str, Session[Any]] = field(default_factory=dict)

    def _session(self, name: str, opener: Opener | None) -> Session[Any] | None:
        if opener and name not in self._open:
            self._open[name] = self.resources.enter_context(opener())
        return self._open.get(name)

    def open_graph(self, graph: Path) -> Session:
        return open_onnx(graph, self.interface, self.workspace, optimize=True)

    @property
    def candidate(self) -> Session | None:
        return self._session("candidate", self.open_candidate)

    @property
    def torch(self) -> "Session[TorchWorker] | None":
        return self._session("torch", self.open_torch)

    @property
    def source(self) -> Session | None:
        """The quickest model that is known to be right."""
        graph = self.graph
        return self._session("graph", lambda: self.open_graph(graph)) if graph else self.torch
