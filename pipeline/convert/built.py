"""A converted target as the engine takes it, with the places where it is gated."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from paritygate.pipeline._support.files import fresh_folder
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.base import Source
from paritygate.pipeline.convert.converted import Converted
from paritygate.pipeline.convert.target import convert_target, rebuild, source_again
from paritygate.pipeline.data.ports import as_application
from paritygate.pipeline.evaluate.network import Network
from paritygate.pipeline.model.exported import Exported, Graphs
from paritygate.pipeline.places.arm64 import Arm64
from paritygate.pipeline.places.base import Place
from paritygate.pipeline.places.host import Host, Screen
from paritygate.pipeline.places.registry import place_named
from paritygate.pipeline.places.session import Session
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.params import App


@dataclass(frozen=True)
class Built:
    """A target with the graphs that it was made from. `app` holds the application's own constants."""

    graphs: Graphs
    converted: Converted
    app: Mapping[str, App]
    workspace: Workspace

    def network(self) -> Network:
        """For a vendor's simulator, it is built again each time that it is opened."""
        converted, interface = self.converted, as_application(self.converted.record.interface, self.app)
        network = converted.network(self.graphs, interface, self.source, self.workspace)
        if converted.backend.runs_on_cpu:
            return network
        return replace(network, on_host=partial(self.rebuild, converted.job.precision, True))

    def source(self) -> Source:
        return source_again(self.converted.job, self.graphs, self.converted.record, self.workspace)

    def rebuild(self, precision: str, as_app: bool, without: Sequence[str] = ()) -> Session:
        """In any precision, and without those repairs."""
        session = rebuild(self.converted.job, self.graphs, self.converted.record, precision, self.workspace, without)
        if as_app:
            session.rebind(as_application(session.interface, self.app))
        return session


def places_for(builds: Iterable[Built], listed: Sequence[str] = ()) -> list[Place]:
    """The host, the screen and the emulator if any of the builds needs them, and the `listed` devices."""
    converted = [one.converted for one in builds]
    places: list[Place] = [Host(), *[Screen()] * any(one.is_fp16_on_arm for one in converted)]
    if Arm64.kind not in listed and any(one.job.emulate != "never" for one in converted):
        places.append(Arm64(by_default=True))
    return places + [place_named(name) for name in dict.fromkeys(listed)]


def end_to_end_samples(model: Exported, job: ConvertJob) -> list[int]:
    """The streams or whole samples to gate a target on: not those that set int8 ranges, if that leaves enough."""
    gated, seen = model.whole.gated(job.size), set[int]()
    for name, own in job.networks.items():
        samples = model.part(name).samples
        for index in samples.quantization_split(own.size)[0] if own.precision == "int8" else ():
            seen.update((samples.index.entries[index].origin or ())[:1])
    return unseen if len(unseen := [index for index in gated if index not in seen]) > 1 else gated


def converted_aside(job: ConvertJob, graphs: Graphs, workspace: Workspace, app: Mapping[str, App]) -> Built:
    """One network converted into the scratch folder, without the emulator, to try a setting."""
    folder = Path(tempfile.mkdtemp(dir=workspace.scratch))
    workspace, job = (
        replace(workspace, scratch=fresh_folder(folder / "scratch")),
        job.model_copy(update={"emulate": "never"}),
    )
    return Built(graphs, convert_target(job, graphs, folder, folder / "large.outputs", workspace), app, workspace)
