"""Ranking layers by how much of the gate's limits is used when each alone is in int8."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from paritygate.pipeline._support.arrays import Arrays, evenly
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import counted
from paritygate.pipeline.places.base import Runnable
from paritygate.pipeline.places.cpu import Cpu
from paritygate.pipeline.places.session import Session
from paritygate.schemas.ports import Interface, Tail

if TYPE_CHECKING:
    from paritygate.pipeline.quantize.ranking_worker import Worker

SAMPLES = 8
FREE_SHARE = 0.03  # of the weights: below it, keeping a layer in float costs next to nothing


@dataclass(frozen=True)
class RankedLayer:
    """A layer's nodes, how much of the limits int8 in it alone uses, and its size."""

    nodes: list[str]
    harm: float
    share: float  # of the model's weights

    @property
    def worth(self) -> float:
        """Its harm for its size. The harm is squared, since independent errors add as squares."""
        return self.harm**2 / (FREE_SHARE + self.share)


def rank_layers(
    graph: Path,
    interface: Interface,
    stored: Sequence[Arrays],
    indices: Sequence[int],
    rounds_outputs: bool,
    harm_of: Callable[[Sequence[Arrays], Sequence[int]], float],
    deadline: float,
    workspace: Workspace,
    tail: Tail | None = None,
) -> list[RankedLayer]:
    """The graph's layers, those most worth keeping in float first. Short of time, it uses fewer samples.

    What the build's `tail` computes is in float already, and is left out.
    """
    settings = {"optimize": False, "scan_ranges": False}
    ranked, few = [], evenly(indices, SAMPLES)
    model = Runnable("ONNX Runtime", f"{__package__}.ranking_worker", [graph], interface, settings)
    session: Session[Worker] = Cpu().open(model, workspace)
    with session:
        for index in few:
            session.remote.observe(stored[index])
        layers = session.remote.layers(rounds_outputs, [step.outputs[0] for step in tail.steps] if tail else [])
        total = sum(size for _, size in layers) or 1
        # From the output backwards: if time runs out, the layers that are seen are those that matter most often.
        for nodes, size in counted(layers[::-1], "Ranking layers"):
            if (start := time.monotonic()) > deadline:
                break
            session.remote.quantize_only(nodes, rounds_outputs)
            ranked.append(RankedLayer(nodes, harm_of([session.run(stored[i]) for i in few], few), size / total))
            needed = (time.monotonic() - start) * (len(layers) - len(ranked))
            if len(ranked) > 1 and start + needed > deadline and len(few) > 3:
                few = few[:-1]
    return sorted(ranked, key=lambda layer: -layer.worth)
