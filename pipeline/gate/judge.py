"""The gate: a candidate's outputs against the reference's, check by check."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from paritygate.pipeline.arrays import Arrays, column, rms, select
from paritygate.pipeline.errors import some
from paritygate.pipeline.gate.decisions import decision_for
from paritygate.pipeline.gate.limits import limits_of
from paritygate.pipeline.gate.measures import measure
from paritygate.pipeline.gate.profile import Profile
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Output
from paritygate.schemas.verdict import Check, OutputFigures, SampleFigures

WORST_SAMPLES_SHOWN = 3
NOISE_TAIL = 5  # in sound int8 builds the worst sample has up to about this many times the median's error
_ONE_SCALE_KINDS = {"classes", "embedding", "sequence"}


class Reference:
    """The reference's outputs at one input size. `indices` are their places in `outputs` and `labels`."""

    def __init__(
        self,
        outputs: Sequence[Arrays],
        indices: Sequence[int],
        labels: Sequence[str],
        kinds: Mapping[str, Output] | None = None,
        size: str | None = None,
    ) -> None:
        self.outputs, self.indices, self.labels, self.kinds, self.size = outputs, indices, labels, kinds or {}, size

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        samples = select(self.outputs, self.indices)
        with np.errstate(invalid="ignore"):  # `refusal` reports values that are not finite
            return {name: Profile.of(column(samples, name)) for name in samples[0]}

    def positions_in(self, indices: Sequence[int]) -> list[int]:
        """Where this size's samples stand among `indices`."""
        members = set(self.indices)
        return [position for position, index in enumerate(indices) if index in members]

    def among(self, indices: Sequence[int]) -> "Reference":
        """This size's share of `indices` as a set of its own, with its own yardstick."""
        own = [indices[position] for position in self.positions_in(indices)]
        return Reference(self.outputs, own, self.labels, self.kinds, self.size)

    def refusal(self) -> str | None:
        """Why these samples could not show a fault, if so."""
        at = f" at {self.size}" if self.size else ""
        if len(self.indices) < 2:
            return f"Only {len(self.indices)} sample{at}: a gate needs at least two that differ. Use 20 or more."
        first = self.outputs[self.indices[0]]
        for index in self.indices:
            for name, array in self.outputs[index].items():
                subject = f'The reference\'s output "{name}"'
                if not array.size:
                    return f"{subject} is empty on {self.labels[index]}. Return values of a fixed shape."
                if array.shape != first[name].shape:
                    return f"{subject} changes shape with the data. Export the model without that step, such as NMS."
                if not np.isfinite(array).all():
                    return f"{subject} is NaN or infinite on {self.labels[index]}. Mend the model or that sample."
        if all(profile.constant for profile in self.profiles.values()):
            return (
                f"The reference gives the same output for every sample{at}, so a model that ignores its input would "
                "pass. Check that the samples differ, and that the weights and the preprocessing are the right ones."
            )
        return None

    def problems(self, candidate: Sequence[Arrays], indices: Sequence[int]) -> list[str]:
        """Faults of structure, the first of each sort per output."""
        if len(candidate) != len(indices):
            return [f"there are {len(candidate)} samples where the reference has {len(indices)}"]
        found: dict[tuple[str, str], str] = {}
        for index, sample in zip(indices, candidate, strict=True):
            if extra := [name for name in sample if name not in self.profiles]:
                found.setdefault(("", "extra"), f"there are outputs that the reference lacks: {some(extra)}")
            for name, profile in self.profiles.items():
                if name not in sample:
                    found.setdefault((name, "missing"), f'output "{name}" is missing')
                elif sample[name].shape != profile.mean.shape:
                    shapes = f"{list(sample[name].shape)} where the reference has {list(profile.mean.shape)}"
                    found.setdefault((name, "shape"), f'output "{name}" has shape {shapes}')
                elif not np.isfinite(sample[name]).all():
                    found.setdefault((name, "finite"), f'output "{name}" is NaN or infinite on {self.labels[index]}')
        return list(found.values())

    def judge(
        self, candidate: Sequence[Arrays], indices: Sequence[int], limits: Limits
    ) -> tuple[list[str], list[OutputFigures]]:
        """`candidate` holds the outputs for `indices`, which may be a part of the set; yardsticks come from all."""
        if problems := self.problems(candidate, indices):
            return problems, []
        return [], [self._figures(name, candidate, indices, limits_of(limits, name)) for name in self.profiles]

    def distance(self, first: Sequence[Arrays], second: Sequence[Arrays]) -> float:
        """The error between any two sets of outputs, on this reference's yardsticks: that of the worst output."""
        totals = np.zeros(len(self.profiles))
        for one, other in zip(first, second, strict=True):
            totals += [
                (rms(one[name].astype(np.float64) - other[name]) / profile.yardstick) ** 2
                for name, profile in self.profiles.items()
            ]
        return float(np.sqrt(totals.max() / max(len(first), 1)))

    def _figures(
        self, name: str, candidate: Sequence[Arrays], indices: Sequence[int], limits: Mapping[str, float]
    ) -> OutputFigures:
        profile, settings = self.profiles[name], self.kinds.get(name) or Output()
        expected, got = column(select(self.outputs, indices), name), column(candidate, name)
        labels = select(self.labels, indices)
        found = measure(expected, got, profile, settings.kind in _ONE_SCALE_KINDS)
        decision = decision_for(name, settings, profile)
        tied = decision.tied_samples(expected, got, limits["tie_margin"])
        cosines, errors = np.where(tied, 1, found.cosines), np.where(tied, 0, found.sample_errors)
        values: dict[str, tuple[float, str | None]] = {"min_cosine": (cosines.min(), labels[int(cosines.argmin())])}
        worst = labels[int(errors.argmax())]
        if not profile.discrete:  # the distance between two class numbers means nothing
            values |= {
                "max_error": (found.error, None),
                "max_sample_error": (errors.max(), worst),
                "max_outlier_error": (max(errors.max() - NOISE_TAIL * np.median(errors), 0), worst),
                "max_slice_error": (found.slice_error, found.worst_slice),
                "max_variation_error": (found.variation_error, None),
            }  # fmt: skip
        if tally := decision.tally(expected, got, limits["tie_margin"]):
            values["min_agreement"] = (tally.agreement, f"{tally.changed - tally.ties} of {tally.total} changed")
        checks = [_check(key, float(one), limits[key], where) for key, (one, where) in values.items() if key in limits]
        return OutputFigures(
            name=name,
            size=self.size,
            kind=settings.kind,
            samples=len(indices),
            failed_samples=int(np.sum((errors > limits["max_error"]) | (cosines < limits["min_cosine"]))),
            worst_cosine=checks[0].value,
            error=rounded(found.error),
            exact_agreement=rounded(tally.exact_agreement) if tally else None,
            checks=checks,
            sample_errors=[rounded(error) for error in found.sample_errors],
            worst_samples=[
                SampleFigures(
                    index=indices[position],
                    label=labels[position],
                    cosine=round(found.cosines[position], 9),
                    error=rounded(found.sample_errors[position]),
                    reference_answer=decision.answer(expected[position]),
                    candidate_answer=decision.answer(got[position]),
                )
                for position in np.argsort(-errors, kind="stable")[:WORST_SAMPLES_SHOWN].tolist()
            ],
        )


def rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _check(name: str, value: float, limit: float, where: str | None) -> Check:
    at_least = name.startswith("min_")
    return Check(
        name=name,
        value=round(value, 9) if at_least else rounded(value),
        limit=limit,
        passed=value >= limit if at_least else value <= limit,
        where=where,
    )
