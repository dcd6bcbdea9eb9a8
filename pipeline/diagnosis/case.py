"""One failure, cut down to a few samples, as the hypotheses see it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, Lazy, evenly, select
from paritygate.pipeline.diagnosis.evidence import Evidence, Part, Scales, gap, parts_of, stack, yardstick
from paritygate.pipeline.diagnosis.lab import Lab
from paritygate.pipeline.diagnosis.layers.search import Effect, LayerSearch, search_layers
from paritygate.pipeline.gate.alignment import Alignment
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.runs import judge_run
from paritygate.pipeline.gate.sequences import widened
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.runtime.tensors import to_tensor
from paritygate.schemas.limits import Limits
from paritygate.schemas.ports import Port

WORST_SAMPLES, OTHER_SAMPLES = 3, 5
Change = Callable[[Arrays], Arrays]


class Case:
    """One failed run: `expected` and `got` for a few samples, the outputs that are wrong, and experiments."""

    def __init__(
        self,
        reference: Reference,
        outputs: Sequence[Arrays],
        indices: Sequence[int],
        limits: Limits,
        precision: str,
        lab: Lab | None,
    ) -> None:
        self.reference, self.indices, self.limits, self.given = reference, indices, limits, outputs
        self._lined_up = _lined_up(reference, outputs, indices, limits)
        self.references = Lazy(range(len(indices)), lambda position: self._lined_up(position)[0])
        self.outputs = Lazy(range(len(indices)), lambda position: self._lined_up(position)[1])
        self.precision, self.lab, self.scales = precision, lab, Scales(precision)
        self.errors = [self._distance(*self._lined_up(position)) for position in range(len(indices))]
        ranked = np.argsort(-np.array(self.errors), kind="stable").tolist()
        self.positions = ranked[:WORST_SAMPLES] + evenly(ranked[WORST_SAMPLES:], OTHER_SAMPLES)
        self.chosen = [indices[position] for position in self.positions]  # the worst sample first
        self.expected = stack(select(self.references, self.positions))
        self.got = stack(select(self.outputs, self.positions))
        self.parts = [part for name, profile in reference.profiles.items() for part in parts_of(name, profile)]
        self.comparable = {name for name, got in self.got.items() if got.shape == np.shape(self.expected.get(name, ()))}
        errors = {part: self.error(part, self.expected, self.got) for part in self.parts}
        self.wrong = [part for part in self.parts if errors[part] > self.scales.noise(part)]
        self.wrong = self.wrong or [max(self.parts, key=errors.__getitem__)]
        self.wrong_outputs = list(dict.fromkeys(part.output for part in self.wrong))
        self.layers = LayerSearch()

    def _distance(self, expected: Arrays, got: Arrays) -> float:
        units = {
            name: one.yardstick for name, one in self.reference.profiles.items() if name in got and name in expected
        }
        return max((gap(expected[name].astype(float), got[name], unit) for name, unit in units.items()), default=np.inf)

    def error(self, part: Part, first: Arrays, second: Arrays, unit_from: Arrays | None = None) -> float:
        name = part.output
        if name not in first or name not in second or first[name].shape != second[name].shape:
            return np.inf
        return gap(part.of(first[name]), part.of(second[name]), yardstick(part.of((unit_from or first)[name])))

    def weigh(
        self, predicted: Arrays, observed: Arrays, only: Sequence[str] | None = None, fitted: bool = False
    ) -> Evidence | None:
        """Whether an experiment on either side has brought the two together."""
        trials = {
            part: Evidence(self.error(part, self.expected, self.got, predicted), self.error(part, predicted, observed))
            for part in self.parts
            if only is None or part.output in only
        }
        return self.scales.weigh(trials, fitted)

    def wrong_pairs(self) -> Iterator[tuple[Part, Array, Array]]:
        """Each wrong output whole, then in its parts, with the reference's and the candidate's values."""
        for part in dict.fromkeys([*map(Part, self.wrong_outputs), *self.wrong]):
            if part.output in self.comparable:
                yield part, part.of(self.expected[part.output]), part.of(self.got[part.output])

    @property
    def ports(self) -> list[Port]:
        return self.lab.interface.inputs if self.lab else []

    @property
    def images(self) -> list[Port]:
        """The image inputs that may be at fault. A model's only input is not, if its first layer is correct."""
        first = self.layers.figures[0] if self.layers.figures and self.layers.exposing == "none" else None
        if len(self.ports) == 1 and first and first.error < self.scales.noise() / 20 and self.layers.entry:
            return []
        return [port for port in self.ports if port.layout]

    @cached_property
    def inputs(self) -> list[Arrays]:
        assert self.lab
        stored = select(self.lab.samples, self.chosen)
        return [{port.name: to_tensor(one[port.name], port.model_dump()) for port in self.ports} for one in stored]

    def run(self, session: Session, change: Change = dict, count: int | None = None) -> Arrays:
        return stack(self._as_judged(session.run(change(sample))) for sample in self.inputs[:count])

    def _as_judged(self, outputs: Arrays) -> Arrays:
        """At the length that the checks take, and with zero for each sentinel."""
        outputs = self.reference.lists.as_tables(outputs)
        found = {name: one.sentinels for name, one in self.reference.profiles.items() if name in outputs}
        return outputs | {name: np.where(one.at(outputs[name]), 0, outputs[name]) for name, one in found.items() if one}

    def reproduced_by(self, change: Change, fitted: bool = False) -> Evidence | None:
        """Whether the reference, given changed inputs, answers as the candidate did."""
        source = self.lab and self.lab.source
        return self.weigh(self.run(source, change), self.got, fitted=fitted) if source else None

    def removed_by(self, change: Change) -> Evidence | None:
        """Whether the candidate, given changed inputs, answers as the reference did."""
        candidate = self.lab and self.lab.candidate
        return self.weigh(self.expected, self.run(candidate, change)) if candidate else None

    def unsteadiness(self) -> float:
        """How far apart two runs of the candidate are on the same inputs, if beyond noise."""
        if not (candidate := self.lab and self.lab.candidate):
            return 0.0
        first, second = self.run(candidate, count=2), self.run(candidate, count=2)
        change = max(self.error(part, first, second) for part in self.parts)
        return change if self.scales.noise() < change < np.inf else 0.0

    def passes(self, outputs: Sequence[Arrays]) -> bool:
        return judge_run([self.reference], outputs, self.indices, self.limits).passed

    def search_layers(self) -> LayerSearch:
        if not self.lab:
            return LayerSearch()
        return search_layers(self.lab, self.lab.samples[self.chosen[0]], self.precision, self._effect_of_exposing)

    def _effect_of_exposing(self, outputs: Arrays) -> Effect:
        error, expected = self.errors[self.positions[0]], self.references[self.positions[0]]
        outputs = self._as_judged(outputs)
        if self._distance(expected, outputs) < 0.1 * min(error, 1.0):
            return "mends"
        moved = self._distance(self.outputs[self.positions[0]], outputs)
        return "disturbs" if max(self.scales.noise(), 0.25 * error) < moved < np.inf else "none"


def _lined_up(
    reference: Reference, outputs: Sequence[Arrays], indices: Sequence[int], limits: Limits
) -> Callable[[int], tuple[Arrays, Arrays]]:
    """By position, the two sides as the gate compared them, with zero for all that it left out."""
    expected = select(reference.outputs, indices)
    if reference.problems(outputs, indices):
        return lambda position: (widened(expected[position]), widened(outputs[position]))
    alignment = Alignment(reference, expected, outputs, indices, limits)

    def sides(position: int) -> tuple[Arrays, Arrays]:
        sample = alignment.sample(position)
        # Rows that are scaled or moved find no partners, and only in their own places can they show it.
        if (
            sample.unpaired_error
            and min(sample.unpaired_error.values()) > 1
            and _have_the_same_shapes(*sample.originals)
        ):
            return sample.expected, reference.lists.as_tables(sample.originals[1])
        first, second = (
            side | {name: np.where(at, side[name], 0) for name, at in sample.compared.items()}
            for side in (sample.expected, sample.got)
        )
        return first, second

    return sides


def _have_the_same_shapes(expected: Arrays, got: Arrays) -> bool:
    return all(got[name].shape == one.shape for name, one in expected.items())


def on_input(port: Port, change: Callable[[Array], Array]) -> Change:
    """Applies `change` to one image input, which it always sees as NCHW."""

    def changed(sample: Arrays) -> Arrays:
        array = sample[port.name]
        order = (0, 3, 1, 2) if port.layout == "nhwc" else (0, 1, 2, 3)
        result = change(array.transpose(order)).transpose(np.argsort(order))
        return sample | {port.name: np.ascontiguousarray(result, array.dtype)}

    return changed
