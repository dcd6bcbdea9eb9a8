"""One network, in the forms in which the places take it."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.base import LayerError
from paritygate.pipeline.backends.layers import Layers
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.model.exported import Exported
from paritygate.pipeline.places.base import Place, Runnable
from paritygate.pipeline.places.host import Host, Screen
from paritygate.pipeline.places.session import Session
from paritygate.schemas.records import SampleLoad

Opener = Callable[[], AbstractContextManager[Session[Any]]]


@dataclass(frozen=True)
class Network:
    """A graph, a build or a released file. One that has only `on_host` runs there, whatever place is asked for."""

    on_host: Opener
    shipped: Runnable | None = None
    on_screen: Opener | None = None
    asks_for_fp16: bool = False  # a phone's CPU would compute it in fp16
    loads: Mapping[int, SampleLoad] = field(default_factory=dict)  # by sample; with none, no place has a budget
    layers: Callable[[Arrays], Layers] | None = None  # on a sample
    begun: dict[str, Session] = field(default_factory=dict)  # by place, a session that is taken in place of a new one

    def open(self, place: Place, workspace: Workspace) -> AbstractContextManager[Session]:
        if place.name in self.begun:
            return self.begun.pop(place.name)
        if isinstance(place, Screen):
            return (self.on_screen or self.on_host)()
        return place.open(self.shipped, workspace) if self.shipped and not isinstance(place, Host) else self.on_host()

    def layer_errors(self, place: Place, sample: Arrays) -> list[LayerError]:
        """The error that each layer adds there, beside this computer."""
        return self.layers(sample).errors_on(place) if self.layers else []


def graph_network(model: Exported, graph: Path, workspace: Workspace) -> Network:
    """An ONNX graph of that model, in ONNX Runtime."""
    return Network(partial(open_onnx, graph, model.record.interface, workspace, optimize=True))
