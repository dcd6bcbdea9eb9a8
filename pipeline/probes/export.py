"""The probes of an export: what the reference takes, and on how much of that an exported graph is right."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from paritygate.pipeline._support.arrays import Arrays, evenly
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.model.exported import Exported
from paritygate.pipeline.model.python_reads import PythonRead
from paritygate.pipeline.model.reference import open_torch
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.probes.branches import Branches, check_branches
from paritygate.pipeline.probes.conditions import find_conditions
from paritygate.pipeline.probes.domains import ended
from paritygate.pipeline.probes.frozen import MOST_SUSPECTS, find_frozen, frozen_cause
from paritygate.pipeline.probes.inputs import SOURCES, ProbeInputs
from paritygate.pipeline.probes.prober import Loaded, Prober
from paritygate.pipeline.probes.rounds import Explain, probe
from paritygate.pipeline.probes.search import explore, proved
from paritygate.pipeline.probes.sums import sums_in, tied
from paritygate.schemas.params import Size
from paritygate.schemas.ports import Interface, Port
from paritygate.schemas.probes import Probed
from paritygate.schemas.verdict import Cause

if TYPE_CHECKING:
    from paritygate.pipeline.model.exporters.worker import Worker

MOST_VALUES = 2**26  # that a probe computes, before no larger one is tried; ResNet-50 computes half as many
OUTPUT_WEIGHT = 32  # a value that must be judged costs about as much as so many that are only computed
_SUBJECT = "The exported graph"


@dataclass
class Outcome:
    probed: Probed
    failing: Arrays | None  # the first input on which the graph is wrong
    is_untraceable: bool = False  # TorchScript would freeze a value that this graph keeps


class ExportProbes:
    """`session` runs the reference. `domain` holds the sizes that it takes."""

    def __init__(self, model: Exported, session: Session[Any], is_torch: bool, workspace: Workspace) -> None:
        self._samples, self._workspace = model.samples, workspace
        self._torch: Worker = session.remote
        self.inputs = ProbeInputs(self._samples, self._samples.gated())
        self._base = self._samples.size_of(self._samples.stored[0])
        # Other sizes may change what a model has cached, and with that its export. So they go to a second copy.
        copy = partial(open_torch, model.job, self._samples.index.inputs, workspace)
        self._source = Loaded(copy if is_torch and self._base else lambda: nullcontext(session))
        self._footprints: dict[tuple[int, ...], tuple[int, dict[str, tuple[int, ...]]] | None] = {}
        gated = self._samples.sizes_of(self._samples.gated())
        self.domain = explore(
            self._base, gated, self._takes, self._is_costly, sums_in(gated, self._samples.index.inputs)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._source.__exit__()

    def _takes(self, size: Size) -> bool:
        if (key := tuple(size.values())) not in self._footprints:
            self._footprints[key] = None
            with self._source.trying() as session:
                self._footprints[key] = session.remote.footprint(self.inputs.at(size))
        return self._footprints[key] is not None

    def _is_costly(self, size: Size) -> bool:
        count, shapes = self._footprints[tuple(size.values())] or (0, {})
        return count + OUTPUT_WEIGHT * sum(map(math.prod, shapes.values())) > MOST_VALUES

    def with_dynamic_axes(self, outputs: Sequence[Port]) -> list[Port]:
        """The outputs, with a name too for each axis that changes only at sizes that no sample has."""
        ports = [port.model_copy(deep=True) for port in outputs]
        for _, shapes in filter(None, self._footprints.values()):
            for port in (one for one in ports if len(shapes.get(one.name, ())) == len(one.shape)):
                pairs = enumerate(zip(port.shape, shapes[port.name], strict=True))
                port.shape = [own if own == seen else f"{port.name}_{axis}" for axis, (own, seen) in pairs]
        return ports

    def check(
        self, graph: Path, interface: Interface, traced: Arrays, keeps_values: bool, fallback: Explain
    ) -> Outcome:
        """Probes a graph that was just exported from the input `traced`.

        With `keeps_values` its exporter froze no value. `fallback` explains a failure that no read does.
        """
        reads = self._torch.python_reads(traced)
        of_values = any(one.inputs for one in reads)
        with Loaded(partial(open_onnx, graph, interface, self._workspace, optimize=True)) as candidate:
            prober = Prober(self.inputs, self._base, self._source, candidate, merged_limits("export"))
            branches = self._branches(prober, traced, reads) if of_values and not keeps_values else Branches()
            if branches.cause:
                return Outcome(Probed(domain=self.domain, causes=[branches.cause]), branches.failing)
            values = {name: (self.inputs.constants[name],) * 2 for name in sorted(branches.pinned)}
            outcome = self._sizes(prober, traced, reads, values, fallback)
        outcome.is_untraceable = of_values and keeps_values
        return outcome

    def _branches(self, prober: Prober, traced: Arrays, reads: list[PythonRead]) -> Branches:
        samples, inputs = self._samples, self.inputs
        real = ((samples.labels[index], samples.stored[index]) for index in evenly(samples.gated(), 2 * SOURCES))
        probes = [("a probe with a shorter mask or count", inputs.shortened())] if inputs.full else []
        probes += [("a probe with other values", one) for one in inputs.with_other_values()]
        options = {name for name in inputs.constants if traced[name].size == 1} - set(inputs.full)
        return check_branches(self._torch, traced, reads, real, probes, prober.is_right_on, options)

    def _sizes(
        self,
        prober: Prober,
        traced: Arrays,
        reads: list[PythonRead],
        values: dict[str, tuple[int, int]],
        fallback: Explain,
    ) -> Outcome:
        torch, failing = self._torch, list[Arrays]()

        def reads_at(size: Size) -> list[PythonRead]:
            return reads if size == self._samples.size_of(traced) else torch.python_reads(self.inputs.at(size))

        def explain(inputs: Arrays, label: str) -> Cause | None:
            failing.append(inputs)
            return find_frozen(torch, traced, inputs, "that probe", reads) or fallback(inputs, label)

        found = find_conditions(self.domain, reads_at(self._base), reads_at)
        unforeseen = {at: found.joint for at in range(len(self.domain.spans)) if found.joint}
        for at, numbers in found.numbers.items():
            if frozen := next((one for one in numbers[:MOST_SUSPECTS] if torch.effect_of(traced, one)), None):
                unforeseen[at] = [frozen]
        start = Probed(domain=ended(found.domain, unforeseen), values=values)
        probed = probe(prober, start, _SUBJECT, self._samples.index.without_samples, explain, bool(unforeseen))
        if len(unforeseen) > 1:
            probed.domain = proved(
                probed.domain, tied(found.domain) if probed.domain.is_tied else found.domain, prober.holds
            )
        untried = [*(own[0] for own in unforeseen.values()), *(one for one in found.beyond if one.value is not None)]
        probed.limited = [_beyond_reach(one) for one in untried[:1] if not probed.narrowed]
        return Outcome(probed, next(iter(failing), None))

    def takes_another_path(self, traced: Arrays, other: Arrays) -> bool:
        return bool(find_frozen(self._torch, traced, other, ""))


def _beyond_reach(read: PythonRead) -> Cause:
    said = f"At {read.line}, Python reads a size, so one that is too large to probe may take another path."
    return frozen_cause(read, None, "").model_copy(update={"message": said})
