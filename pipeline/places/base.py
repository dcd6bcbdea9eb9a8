"""The interface of a place where a built network runs."""

import json
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.runtime.shipping import code_files
from paritygate.schemas.bundle import Runtime
from paritygate.schemas.params import Tools
from paritygate.schemas.ports import Interface

if TYPE_CHECKING:
    from paritygate.pipeline.cpp.cmake import Adapter
    from paritygate.pipeline.places.blobs import RunnerWorker


@dataclass(frozen=True)
class Runnable:
    """A model's files, with the worker module that drives their runner. A backend makes it."""

    tool: str  # the runtime's name, for error messages
    worker: str
    files: Sequence[Path]
    interface: Interface
    settings: Mapping[str, Any] = field(default_factory=dict)  # further keys of the runner's `spec`
    threads: int | None = None  # for a runtime whose results depend on the count
    runtime: Runtime | None = None  # None for a model that is never shipped
    python: Callable[[Tools], str] = lambda _: sys.executable  # asked late, since it may install an environment
    adapter: "Adapter | None" = None  # its runtime in C++

    def spec(self, files: Sequence[str]) -> dict[str, Any]:
        """What its runner is given, as in model.json."""
        runtime = {"runtime": self.runtime.model_dump()} if self.runtime else {}
        return self.interface.model_dump() | dict(self.settings) | runtime | {"files": list(files)}

    def as_bundle(self) -> dict[str, bytes]:
        """The files with which another computer can run it, by their paths in a bundle."""
        files = {file.name: file for file in self.files}
        spec = self.spec(list(files))
        contents = {name: file.read_bytes() for name, file in (code_files(spec) | files).items()}
        return contents | {"model.json": json.dumps(spec).encode()}


class Processor(Enum):
    """What a runtime computes on. A place takes the backends with which it shares one."""

    CPU = auto()
    NPU = auto()
    VULKAN = auto()
    OPENCL = auto()


class Authority(Enum):
    """What a place's result counts for, beside those of other places."""

    ESTIMATE = auto()  # it only imitates a phone's CPU, and yields to one
    PHONE = auto()  # where it computes in fp16, it overrules an estimate
    OWN = auto()  # it speaks only for itself


class Place(ABC):
    """One place to run a network. `name` is as the user writes it: the kind, and for some kinds `:` and an address."""

    kind: ClassVar[str]
    processors: ClassVar[tuple[Processor, ...]] = (Processor.CPU,)
    authority = Authority.PHONE
    is_timed = False  # it is a real device, which reports latency and memory
    budget = math.inf  # the multiply-adds that a gate may spend there; it runs the hardest samples that fit
    largest_sample = math.inf  # in multiply-adds; of a larger one, only the riskiest layers run there
    crash_fix = "Check the connection, the free memory and the runtime's version."

    def __init__(self, name: str | None = None) -> None:
        self.name = name or self.kind

    @property
    def address(self) -> str:
        """What follows the kind in its name."""
        return self.name.partition(":")[2]

    def problem(self) -> str | None:
        """What is wrong with its name, and the fix."""
        return None

    @abstractmethod
    def describe(self) -> str:
        """The place in a few words that can follow "on"."""

    def computes_in_fp16(self, session: Session) -> bool:
        """Whether a network that asks for a phone's fp16 arithmetic gets it in that session."""
        return session.on_arm

    def open(self, model: Runnable, workspace: Workspace) -> Session[Any]:
        """Loads the model for any number of runs. It raises Unavailable if the place or the runtime is not there."""
        workspace = replace(workspace, fixed_threads=model.threads)
        child: Child[RunnerWorker] = Child(model.tool, model.worker, workspace, python=model.python(workspace.tools))
        with Session.starting(child):
            spec = model.spec([str(file.absolute()) for file in model.files])
            options = child.remote.load(
                spec, "cpu" if Processor.CPU in self.processors else self.name, workspace.threads
            )
        return Session(child, model.interface, self.kind, options)

    def run_bundle(self, model: Runnable, workspace: Workspace) -> Path | None:
        """Runs the bundle in the scratch folder on its test vectors, through its own run.py.

        Returns the folder of results, or None from a place that cannot start a program.
        """
        return None
