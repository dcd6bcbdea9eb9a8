"""Loading a converted target again, in each place where it can run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.base import Source
from paritygate.pipeline.convert.converted import Converted
from paritygate.pipeline.convert.target import rebuild, source_again
from paritygate.pipeline.data.ports import as_application
from paritygate.pipeline.model.exported import Graphs
from paritygate.pipeline.places.base import Place
from paritygate.pipeline.places.session import Session
from paritygate.schemas.params import App


@dataclass(frozen=True)
class Built:
    """A target with the graphs that it was made from. `app` holds the application's own constants."""

    graphs: Graphs
    converted: Converted
    app: Mapping[str, App]
    workspace: Workspace

    def open(self) -> Session:
        """On this computer, or built again for the vendor's simulator."""
        converted, job = self.converted, self.converted.job
        if converted.record.simulation:
            return self.rebuild(job.precision, True)
        interface = as_application(converted.record.interface, self.app)
        return converted.backend.open(converted.files, interface, job.arithmetic, self.workspace)

    def open_screen(self) -> Session:
        converted = self.converted
        return converted.backend.open_screen(self.source(), converted.files, converted.record.interface, self.workspace)

    def open_on(self, device: Place) -> Session:
        interface = as_application(self.converted.record.interface, self.app)
        return device.open(self.converted.runnable(interface), self.workspace)

    def source(self) -> Source:
        return source_again(self.converted.job, self.graphs, self.converted.record, self.workspace)

    def rebuild(self, precision: str, as_app: bool, without: Sequence[str] = ()) -> Session:
        """In any precision, and without those repairs."""
        session = rebuild(self.converted.job, self.graphs, self.converted.record, precision, self.workspace, without)
        if as_app:
            session.rebind(as_application(session.interface, self.app))
        return session
