"""Scoring a pass by each output's metric, beside the reference on the same samples, and holding that to its limits."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from paritygate.pipeline._support.arrays import Arrays, select
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.gate.limits import limits_of
from paritygate.pipeline.gate.metrics import interval
from paritygate.pipeline.gate.metrics.base import Marks, Measure, Unit, first
from paritygate.schemas.decoders import Decoder
from paritygate.schemas.limits import Limits
from paritygate.schemas.verdict import Check, Example, Metric, Run, Score

EXAMPLES = 3
_ROUNDING = 1e-9


@dataclass
class Scorer:
    """`units` holds the user's samples within each batch, by the batch's index."""

    measures: list[Measure]
    units: Mapping[int, Sequence[Unit]]
    decoders: dict[str, Decoder] = field(default_factory=dict)  # by output, how the metrics read an answer
    _of_the_reference: dict[tuple[int, ...], Marks] = field(default_factory=dict)

    def judge(self, run: Run, outputs: Sequence[Arrays], indices: Sequence[int], limits: Limits) -> None:
        """Adds the metrics of these outputs to their run, which fails if one is past a limit."""
        for measure in self.measures if not run.problems else ():
            if metric := self._metric(measure, run, outputs, indices):
                held = {
                    key: one for name in measure.read for key, one in limits.outputs.get(name) or () if one is not None
                }
                metric.checks = list(_checks(metric, limits_of(limits, measure.name) | held))
                run.metrics.append(metric)
                run.passed &= all(check.passed for check in metric.checks)

    def units_for(self, measure: Measure, indices: Sequence[int]) -> list[Unit]:
        """Those among the batches that have a truth, each once, though a last batch is filled up with the first."""
        reference, found = measure.reference, dict[str, Unit]()
        for index in (indices[at] for at in reference.positions_in(indices)):
            own = self.units[index]
            if len(own) > 1 and not all(len(own) in reference.profiles[name].mean.shape for name in measure.read):
                if measure.against == "labels":
                    raise UserError(f'Output "{measure.name}" has no axis for the batch. Use a batch of 1 with labels.')
                own = [Unit(index, reference.labels[index])]
            found |= {unit.label: unit for unit in own if unit.label not in found and measure.has_truth(unit)}
        return list(found.values())

    def reference_marks(self, measure: Measure, units: Sequence[Unit]) -> Marks:
        key = (id(measure), *(unit.index for unit in units))
        if key not in self._of_the_reference:
            outputs = select(measure.reference.outputs, [unit.index for unit in units])
            self._of_the_reference[key] = measure.mark(units, outputs, interval.subsets(len(units)))
        return self._of_the_reference[key]

    def _metric(self, measure: Measure, run: Run, outputs: Sequence[Arrays], indices: Sequence[int]) -> Metric | None:
        if not (units := self.units_for(measure, indices)):
            return None
        expected, position = self.reference_marks(measure, units), {index: at for at, index in enumerate(indices)}
        if math.isnan(first(expected.by_subset[0])):
            return None
        own = select(outputs, [position[unit.index] for unit in units])
        got = measure.mark(units, own, interval.subsets(len(units)))
        drop, *drops = (first(one) - first(other) for one, other in zip(expected.by_subset, got.by_subset, strict=True))
        sides = expected.by_subset[0], got.by_subset[0]
        main, *others = (
            Score(name=name, reference=_kept(sides[0][name]), candidate=_kept(sides[1][name])) for name in sides[0]
        )
        drop = main.reference - main.candidate if math.isnan(drop) else drop
        margin = interval.margin(drops, len(units))
        return Metric(
            **dict(main),
            output=measure.name,
            kind=measure.settings.kind,
            size=measure.reference.size,
            against=measure.against,
            samples=len(units),
            drop=_kept(drop),
            drop_interval=(round(max(drop - margin, -1), 4), round(min(drop + margin, 1), 4)),
            others=others,
            examples=list(_examples(measure, units, own, expected, got, _errors(measure, run, indices))),
        )


def _kept(value: float) -> float:
    """A candidate that leaves nothing to score has scored nothing."""
    return round(float(np.nan_to_num(value)), 9) + 0.0


def _checks(metric: Metric, limits: Mapping[str, float]) -> Iterator[Check]:
    if (limit := limits.get("min_metric")) is not None:
        yield Check(
            name="min_metric", value=metric.candidate, limit=limit, passed=metric.candidate >= limit - _ROUNDING
        )
    if (limit := limits.get("max_metric_drop")) is not None:
        yield Check(name="max_metric_drop", value=metric.drop, limit=limit, passed=metric.drop <= limit + _ROUNDING)


def _errors(measure: Measure, run: Run, indices: Sequence[int]) -> dict[int, float]:
    own = [indices[at] for at in measure.reference.positions_in(indices)]
    figures = (
        one.sample_errors for one in run.outputs if (one.name, one.size) == (measure.name, measure.reference.size)
    )
    errors = next(figures, [])
    return dict(zip(own, errors, strict=True)) if len(errors) == len(own) else {}


def _examples(
    measure: Measure, units: list[Unit], own: Sequence[Arrays], expected: Marks, got: Marks, errors: dict[int, float]
) -> Iterator[Example]:
    """Those that the candidate has lost come first, then those that both sides get wrong, then the least exact."""
    before, after = (np.nan_to_num(one.by_unit, nan=1).round(3) for one in (expected, got))
    worst = np.lexsort(np.array([[-errors.get(unit.index, 0) for unit in units], after, after - before]))
    for at in worst[:EXAMPLES].tolist():
        unit = units[at]
        yield Example(
            index=unit.index,
            row=unit.row,
            label=unit.label,
            lost=round(before[at] - after[at], 3),
            truth=measure.show_truth(unit),
            reference=measure.show(unit, measure.reference.outputs[unit.index]),
            candidate=measure.show(unit, own[at]),
        )
