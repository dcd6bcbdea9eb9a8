"""Counting what one call of a build costs, on the graph that its converter was given."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.base import Build, Source
from paritygate.pipeline.backends.onnx.sessions import count_graph
from paritygate.pipeline.convert.work import NEGLIGIBLE, PAYS, work_of
from paritygate.pipeline.data.ports import describe_size
from paritygate.pipeline.model.exported import Graphs
from paritygate.schemas.cost import Cost, LayerCost, RepairCost
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.records import GraphCount, RepairOutcome

COSTLIEST = 5
_GOES_ON = re.compile(r"[A-Za-z\d./]|_\d")


@dataclass
class CostCounter:
    """Counts a source's graph once, for every build that is made from it. It raises ToolError if that cannot run."""

    job: ConvertJob
    graphs: Graphs
    source: Source
    repairs: RepairOutcome

    def cheapest_first(self, methods: Sequence[str]) -> list[str]:
        """Those int8 methods by their work, had they every layer that they can take. Near-equals keep their order."""
        prices = backend_named(self.job.backend).int8_prices
        with suppress(ToolError):
            works = {one: work_of(self._counted, prices(one), lambda _: True) for one in methods}
            works = {one: work / PAYS if prices(one) else work for one, work in works.items()}  # float wins a near-tie
            return sorted(methods, key=lambda one: max(works[one], min(works.values()) + NEGLIGIBLE))
        return list(methods)

    def against_float(self, build: Build, method: str | None, in_float: Build) -> float | None:
        """A quantised build's work, as a share of the float build's. None where the chip has no float."""
        backend = backend_named(self.job.backend)
        if not backend.has_precision(backend.float_precision, self.job.platform):
            return None
        if (own := build.npu) and (other := in_float.npu):  # it gives no cycles for the layers that only move data
            pairs = (own.cycles, other.cycles), (own.memory_traffic_bytes, other.memory_traffic_bytes)
            return round(max(now / (before or 1) for now, before in pairs), 2)
        prices = backend.int8_prices(method) if method else {}
        work = work_of(self._counted, prices, partial(_is_among, layers=build.in_int8))
        return round(work / (work_of(self._counted, {}, bool) or 1), 2)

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
    return any(one.startswith(node) and not _GOES_ON.match(one, len(node)) for one in layers)
