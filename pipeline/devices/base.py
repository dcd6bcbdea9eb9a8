"""The interface of a device."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.devices.session import Session
from paritygate.schemas.params import Tools
from paritygate.schemas.ports import Interface

if TYPE_CHECKING:
    from paritygate.pipeline._support.arrays import Arrays


@dataclass(frozen=True)
class Runnable:
    """A model's files, with the worker module that drives their runner. A backend makes it."""

    tool: str  # the runtime's name, for error messages
    worker: str
    files: Sequence[Path]
    interface: Interface
    settings: Mapping[str, Any] = field(default_factory=dict)  # further keys of the runner's `spec`
    threads: int | None = None  # for a runtime whose results depend on the count
    python: Callable[[Tools], str] = lambda _: sys.executable  # asked late, since it may install an environment


@dataclass(frozen=True)
class Ran:
    """A run over some samples: each one's outputs and time, and the runtime's options."""

    outputs: "list[Arrays]"
    seconds: list[float]
    options: Mapping[str, str | int | bool]


class Device(ABC):
    """One place to run a model. `name` is as the user writes it: the kind, and for some kinds `:` and an address."""

    kind: ClassVar[str]

    def __init__(self, name: str | None = None) -> None:
        self.name = name or self.kind

    @abstractmethod
    def describe(self) -> str:
        """The device in a few words that can follow "on"."""

    def open(self, model: Runnable, workspace: Workspace) -> Session:
        """Loads the model for any number of runs. It raises Unavailable if the device or the runtime is not there."""
        workspace = replace(workspace, fixed_threads=model.threads)
        child = Child(model.tool, model.worker, workspace, python=model.python(workspace.tools))
        files = [str(file.absolute()) for file in model.files]
        with Session.starting(child):
            spec = model.interface.model_dump() | dict(model.settings) | {"files": files}
            options = child.call("load", spec, self.name, workspace.threads)
        return Session(child, model.interface, self.kind, options)

    def run(self, model: Runnable, samples: "Sequence[Arrays]", workspace: Workspace) -> Ran:
        """Loads the model and runs it once on each sample."""
        with self.open(model, workspace) as session:
            timed = [(session.run(sample), session.child.seconds) for sample in samples]
        return Ran([outputs for outputs, _ in timed], [seconds for _, seconds in timed], session.options)

    def run_bundle(self, model: Runnable, workspace: Workspace) -> Path | None:
        """Runs the bundle in the scratch folder on its test vectors, through its own run.py.

        Returns the folder of results, or None from a device that cannot start a program.
        """
        return None
