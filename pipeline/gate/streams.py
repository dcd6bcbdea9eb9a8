"""Judging whole streams, each run on the candidate's own state. Late steps are held to the limits on their own."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, Lazy, column, rms, select, spread_over_time
from paritygate.pipeline.gate.alignment import Alignment
from paritygate.pipeline.gate.checks.base import Figure
from paritygate.pipeline.gate.decisions import decision_for
from paritygate.pipeline.gate.discrete import is_discrete
from paritygate.pipeline.gate.judge import held_to, rounded
from paritygate.pipeline.gate.limits import limits_of
from paritygate.pipeline.gate.pair import LARGEST
from paritygate.pipeline.gate.profile import SIGMOID_NOISE, Profile
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.runs import has_wrong_outputs, joined_run, judge_run
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Output
from paritygate.schemas.verdict import OutputFigures, Run, Timeline

STRETCHES, LEAST_IN_A_STRETCH = 8, 64  # of time, each held to `max_error`; and the steps of all streams in one
IN_A_ROW = 16  # steps that are held to `max_sample_error` together, wherever they lie
QUARTERS, FEWEST_LOST = 4, 3  # of time, each held to `min_agreement`; fewer lost decisions are left to the whole set
PLOTTED, STEPS_ALONE = 120, 256
Steps = Mapping[int, tuple[int, int]]  # by a step's number, its stream and its place in that


@dataclass(frozen=True)
class JudgedStreams:
    """A run, with the outputs of the chosen steps by their numbers, and each stream's largest error."""

    run: Run
    steps: dict[int, Arrays]
    errors: dict[int, float]


class Streams:
    """The reference's outputs for the streams `indices`, which have one size, with time as axis 0.

    Every step's error is measured. The other checks, which are slower, take the chosen `steps`.
    """

    def __init__(
        self,
        outputs: Sequence[Arrays],
        indices: Sequence[int],
        labels: Sequence[str],
        steps: Steps,
        states: Collection[str],
        kinds: Mapping[str, Output],
        size: str | None = None,
    ) -> None:
        self._outputs, self._labels, self._steps, self._states = outputs, labels, steps, states
        self.indices, sampled = list(indices), list(dict.fromkeys(stream for stream, _ in steps.values()))
        chosen, numbers = self.chosen_steps(select(outputs, sampled), sampled), range(max(steps) + 1)
        names = Lazy(numbers, lambda number: f"{labels[steps[number][0]]}[{steps[number][1]}]")
        self.reference = Reference(Lazy(numbers, chosen.__getitem__), list(chosen), names, kinds, size)

    def judge(self, got: Sequence[Arrays], indices: Sequence[int], limits: Limits, **about: Any) -> JudgedStreams:
        """`got` holds the streams `indices`, or their beginnings. `about` is the run's name, device and options."""
        reference, chosen = self.reference, self.chosen_steps(got, indices)
        outputs, numbers = list(chosen.values()), list(chosen)
        run = judge_run([reference], outputs, numbers, _for_related_steps(limits), **about)
        run.scope = "streams"
        if run.problems:
            return JudgedStreams(run, chosen, dict.fromkeys(indices, np.inf))
        carried = self._only_carried(limits)
        run.outputs = [figures for figures in run.outputs if figures.name not in carried]
        errors, worst = self._errors(got, indices), dict.fromkeys(indices, 0.0)
        for name, by_stream in errors.items():
            own = limits_of(limits, name)
            run.timelines.append(_timeline(name, reference.size, name in carried, by_stream, own["max_error"]))
            for figures in (one for one in run.outputs if one.name == name):
                _tighten(figures, "max_error", *_worst_stretch(by_stream))
                by_run = {index: _worst_in_a_row(one) for index, one in by_stream.items()}
                index = max(by_run, key=by_run.__getitem__)
                _tighten(figures, "max_sample_error", by_run[index][0], f"{self._labels[index]}, {by_run[index][1]}")
                worst = {index: max(error, by_run[index][0]) for index, error in worst.items()}
        for name, share, where in self._agreements(outputs, numbers, limits):
            for figures in (one for one in run.outputs if one.name == name):
                _tighten(figures, "min_agreement", share, where)
        for figures in (one for one in run.outputs if one.name not in errors):
            for number, error in zip(numbers, figures.sample_errors, strict=True):
                worst[self._steps[number][0]] = max(worst[self._steps[number][0]], error)
        run.passed = not has_wrong_outputs(run)
        return JudgedStreams(run, chosen, worst)

    def has_first_step(self, index: int) -> bool:
        """Whether that stream's first step is among the chosen ones, so that any beginning of it can be judged."""
        return (index, 0) in self._steps.values()

    def chosen_steps(self, streams: Sequence[Arrays], indices: Sequence[int]) -> dict[int, Arrays]:
        """By their numbers, the outputs of the chosen steps that lie in those streams."""
        found = {}
        for index, stream in zip(indices, streams, strict=True):
            length = min(map(len, stream.values()))
            for number, (own, step) in self._steps.items():
                if own == index and step < length:
                    found[number] = {name: np.array(values[step]) for name, values in stream.items()}
        return found

    def _only_carried(self, limits: Limits) -> set[str]:
        """The states that no application reads. One may wander without harm, as an LSTM's saturated cell does."""
        kinds, names = self.reference.kinds, self.reference.profiles
        read = {name for name, one in kinds.items() if one.kind != "tensor" or one.metric} | set(limits.outputs)
        return set() if set(names) <= set(self._states) else set(self._states) - read

    def _errors(self, got: Sequence[Arrays], indices: Sequence[int]) -> dict[str, dict[int, Array]]:
        """By output and stream, each step's error. Only for quantities in a fixed order."""
        reference = self.reference
        unordered = {member.output for rows in reference.row_sets for member in rows.members}
        errors: dict[str, dict[int, Array]] = {
            name: {}
            for name, profile in reference.profiles.items()
            if name not in unordered
            and not is_discrete(reference.kinds.get(name, Output()).kind, profile, column(reference.samples, name), [])
        }
        for index, stream in zip(indices, got, strict=True):
            whole = self._outputs[index]
            for name, by_stream in errors.items():
                by_stream[index] = _step_errors(whole[name], stream[name], reference.profiles[name])
        return errors

    def _agreements(self, got: list[Arrays], numbers: list[int], limits: Limits) -> Iterator[tuple[str, float, str]]:
        """For each output and quarter of the time, the share of its decisions that survive."""
        reference, times = self.reference, np.array([self._steps[number][1] for number in numbers])
        for subject in Alignment(reference, select(reference.outputs, numbers), got, numbers, limits).subjects():
            if decision := decision_for(subject):
                choices = [decision.choices(pair) for pair in subject.pairs]
                lost, total = np.transpose([(one.lost.sum(), len(one.changed)) for one in choices])
                for start, end in _stretches(times.max() + 1, QUARTERS):
                    own = (start <= times) & (times < end)
                    if (count := lost[own].sum()) >= FEWEST_LOST:
                        said = f"{count} of {total[own].sum()} {decision.unit} changed in steps {start} to {end - 1}"
                        yield subject.name, 1 - count / total[own].sum(), said


def streams_alone(
    outputs: Sequence[Arrays],
    indices: Sequence[int],
    labels: Sequence[str],
    state: Mapping[str, str],
    kinds: Mapping[str, Output],
    size: str | None,
) -> Streams:
    """Those streams as a set of their own, such as test vectors, with steps chosen from them."""
    lengths = [min(map(len, outputs[index].values())) for index in indices]
    steps = {at: (indices[place], step) for at, (place, step) in enumerate(spread_over_time(lengths, STEPS_ALONE))}
    return Streams(outputs, indices, labels, steps, list(state.values()), kinds, size)


def judge_streams(
    references: Sequence[Streams], got: Sequence[Arrays], indices: Sequence[int], limits: Limits, **about: Any
) -> JudgedStreams:
    """As `Streams.judge`, with each stream against the reference of its size."""
    judged = [
        streams.judge(select(got, places), select(indices, places), limits, **about)
        for streams in references
        if (places := [at for at, index in enumerate(indices) if index in streams.indices])
    ]
    steps = {number: outputs for one in judged for number, outputs in one.steps.items()}
    errors = {index: error for one in judged for index, error in one.errors.items()}
    return JudgedStreams(joined_run([one.run for one in judged]), steps, errors)


def course_of(run: Run) -> str:
    """A sentence, after a space, on the first output whose error passes its limit in time. It may be empty."""
    for line in run.timelines:
        past = [at for at, error in enumerate(line.errors) if error > line.limit]
        if past and not line.is_state:
            return (
                f' The error of "{line.output}" starts at {line.errors[0]:.2g}, passes its limit near step '
                f"{past[0] * line.steps // len(line.errors)} of {line.steps}, and reaches {max(line.errors):.2g}."
            )
    return ""


def _step_errors(expected: Array, got: Array, profile: Profile) -> Array:
    """As `Pair.sample_error` has it."""
    expected, axes = (
        expected[: len(got)].reshape(-1, *profile.mean.shape).astype(float),
        range(1, profile.mean.ndim + 1),
    )
    counted = ~profile.sentinels.at(expected) if profile.sentinels else True
    with np.errstate(invalid="ignore", over="ignore"):
        sides = got.reshape(expected.shape) - expected, expected - profile.mean
        error, distance = (np.sqrt(np.square(np.where(counted, one, 0)).mean(tuple(axes))) for one in sides)
        relative = np.maximum(error - SIGMOID_NOISE * profile.probabilities, 0) / np.maximum(
            distance, profile.yardstick
        )
    return np.nan_to_num(relative, nan=LARGEST).clip(0, LARGEST)


def _for_related_steps(limits: Limits) -> Limits:
    """A state carries one step's noise into the next, so an error that recurs says nothing here."""
    unset = {"max_systematic_error": None}
    outputs = {name: own.model_copy(update=unset) for name, own in limits.outputs.items()}
    return limits.model_copy(update=unset | {"outputs": outputs})


def _stretches(steps: int, count: int) -> list[tuple[int, int]]:
    return list(itertools.pairwise(np.linspace(0, steps, min(count, steps) + 1).astype(int).tolist()))


def _over_time(by_stream: Mapping[int, Array], count: int) -> dict[tuple[int, int], float]:
    stretches = _stretches(max(map(len, by_stream.values())), count)
    return {
        (start, end): rms(np.concatenate([one[start:end] for one in by_stream.values()])) for start, end in stretches
    }


def _timeline(name: str, size: str | None, is_state: bool, by_stream: Mapping[int, Array], limit: float) -> Timeline:
    errors, steps = [rounded(one) for one in _over_time(by_stream, PLOTTED).values()], max(map(len, by_stream.values()))
    return Timeline(output=name, size=size, is_state=is_state, steps=steps, errors=errors, limit=limit)


def _worst_stretch(by_stream: Mapping[int, Array]) -> tuple[float, str]:
    count = int(np.clip(sum(map(len, by_stream.values())) // LEAST_IN_A_STRETCH, 1, STRETCHES))
    (start, end), error = max(_over_time(by_stream, count).items(), key=lambda one: one[1])
    return error, f"steps {start} to {end - 1}"


def _worst_in_a_row(errors: Array) -> tuple[float, str]:
    count = min(IN_A_ROW, len(errors))
    start = int(np.lib.stride_tricks.sliding_window_view(errors**2, count).sum(1).argmax())
    return rms(errors[start : start + count]), f"steps {start} to {start + count - 1}"


def _tighten(figures: OutputFigures, name: str, value: float, where: str) -> None:
    """Puts that figure in the place of the check's own, if it is worse."""
    sign = -1 if name.startswith("min_") else 1
    for at, check in enumerate(figures.checks):
        if check.name == name and sign * value > sign * check.value:
            figures.checks[at] = held_to(name, check.limit, Figure(value, where))
