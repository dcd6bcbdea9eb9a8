"""A model as the engine takes it: one or more networks, and a driver."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.evaluate.drivers.base import Driver, EndToEnd, Loads
from paritygate.pipeline.evaluate.drivers.join import Join
from paritygate.pipeline.evaluate.drivers.single_calls import SingleCalls
from paritygate.pipeline.evaluate.drivers.streams import StreamLoop
from paritygate.pipeline.evaluate.network import Network
from paritygate.pipeline.gate.metrics.scoring import Scorer
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.model.exported import Exported
from paritygate.schemas.jobs import ALONE, GateJob


@dataclass(frozen=True)
class Model:
    networks: Mapping[str, Network]
    driver: Driver

    @property
    def loads(self) -> Loads:
        """What each sample asks of each network. It is empty if that is not known of all."""
        loads = {name: network.loads for name, network in self.networks.items()}
        return loads if all(loads.values()) else {}


def single_calls(
    network: Network, exported: Exported, references: Sequence[Reference], scorer: Scorer | None = None
) -> Model:
    """One network on its own, on that model's samples."""
    return Model({ALONE: network}, SingleCalls(exported.samples.stored, references, scorer))


def end_to_end_driver(
    exported: Exported,
    job: GateJob,
    references: Sequence[Reference],
    scorer: Scorer,
    exact: Mapping[str, Network],
    workspace: Workspace,
) -> EndToEnd | None:
    """The driver that runs the model as its application does, or None if that is a single call.

    `exact` holds each network in a form that is known to be right.
    """
    if exported.job.join:
        return Join(exported, job, references, exact, workspace, scorer)
    return StreamLoop.of_model(exported, job.kinds, scorer) if exported.job.state else None
