"""Counting what one call of a build costs, on the graph that its converter was given."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from paritygate.pipeline.backends.base import Build, Source
from paritygate.pipeline.backends.onnx.sessions import count_graph
from paritygate.pipeline.data.ports import describe_size
from paritygate.pipeline.model.exported import Graphs
from paritygate.schemas.cost import Cost, LayerCost, RepairCost
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.records import GraphCount, RepairOutcome

COSTLIEST = 5


@dataclass
class CostCounter:
    """Counts a source's graph once, for every build that is made from it. It raises ToolError if that cannot run."""

    job: ConvertJob
    graphs: Graphs
    source: Source
    repairs: RepairOutcome

    def cost_of(self, build: Build, files: Sequence[Path]) -> Cost:
        """The last of the `files` holds the weights."""
        width = build.activation_width or (2 if self.job.arithmetic == "fp16" else 4)
        layers = [
            LayerCost(node=name, type=one.type, multiply_adds=one.multiply_adds, int8=_is_among(name, build.in_int8))
            for name, one in self._counted.nodes.items()
            if one.multiply_adds
        ]
        total, samples = sum(one.multiply_adds for one in layers), self.graphs.model.samples
        return Cost(
            multiply_adds=total,
            weight_bytes=build.weight_bytes or files[-1].stat().st_size,
            peak_activation_bytes=width * self._counted.peak_values,
            size=describe_size(samples.size_of(samples.stored[self._largest])),
            int8_share=round(sum(one.multiply_adds for one in layers if one.int8) / (total or 1), 4),
            costliest=sorted(layers, key=lambda one: -one.multiply_adds)[:COSTLIEST],
            repairs=[*self._repair_costs(width), *build.repair_costs],
            npu=build.npu,
        )

    def _repair_costs(self, width: int) -> Iterator[RepairCost]:
        """A node that one repair adds and a later one replaces is in neither graph, so the repairs' costs add up."""
        for name, edited in self.repairs.edited.items():
            added = [self._counted.nodes[node] for node in edited.added if node in self._counted.nodes]
            removed = [self._unrepaired.nodes[node] for node in edited.removed if node in self._unrepaired.nodes]
            signed = [*((1, one) for one in added), *((-1, one) for one in removed)]
            yield RepairCost(
                name=name,
                operators=len(added) - len(removed),
                multiply_adds=sum(sign * one.multiply_adds for sign, one in signed),
                activation_bytes=width * sum(sign * one.values for sign, one in signed),
            )

    @cached_property
    def _largest(self) -> int:
        loads = self.graphs.ranges.samples
        return max(self.graphs.model.samples.gated(self.job.size), key=lambda index: loads[index].work)

    @cached_property
    def _counted(self) -> GraphCount:
        source = self.source
        if source.file.suffix != ".onnx":
            return self._unrepaired
        sample = self.graphs.model.samples.stored[self._largest]
        return count_graph(source.file, source.interface, sample, source.workspace, source.channels_first)

    @cached_property
    def _unrepaired(self) -> GraphCount:
        model, graph = self.graphs.model, self.graphs.of_route(self.source.route).onnx
        return count_graph(graph, model.record.interface, model.samples.stored[self._largest], self.source.workspace)


def _is_among(node: str, layers: Collection[str]) -> bool:
    """Whether one of the layers is named after that node. `/MatMul#2` is after `/MatMul`, and `/MatMul_1` is not."""
    is_named = re.compile(rf"{re.escape(node)}(?![A-Za-z\d./]|_\d)").match
    return any(map(is_named, layers))
