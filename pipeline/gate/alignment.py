"""Lining a candidate up with the reference: rows and steps in the same places, and what is forgiven marked as such."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, Lazy, column, select
from paritygate.pipeline.gate.allowances import forgive
from paritygate.pipeline.gate.allowances.base import ChangedClasses, ChangedSentinels
from paritygate.pipeline.gate.discrete import is_discrete
from paritygate.pipeline.gate.limits import limits_of
from paritygate.pipeline.gate.lists import Lists
from paritygate.pipeline.gate.pair import Aligned, Pair
from paritygate.pipeline.gate.profile import SPREAD_FLOOR, Profile
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.row_matching import Matcher
from paritygate.pipeline.gate.rows.sets import Member, RowSet
from paritygate.pipeline.gate.subject import Subject
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Output

FLOAT32_ROUNDING = 1e-6
KEPT_VALUES = 1 << 20  # lined-up samples are kept up to this many values, since several passes ask for each


class Alignment:
    """`expected` and `got` hold the outputs of the samples `indices`, with no fault of structure.

    `expected` is usually the reference's own, but may be any outputs that are to be measured on its yardsticks.
    `problems` names the rows and steps that were lost or added and that no allowance forgives.
    """

    def __init__(
        self,
        reference: Reference,
        expected: Sequence[Arrays],
        got: Sequence[Arrays],
        indices: Sequence[int],
        limits: Limits,
    ) -> None:
        self._reference, self._indices, self._got = reference, indices, got
        self._limits = {name: limits_of(limits, name) for name in reference.profiles}
        (self._samples, self.problems), *padded = (
            one.align(expected, got, select(reference.labels, indices), limits_of(limits, next(iter(one.axes), "")))
            for one in (reference.lists, *reference.padded_lists)
        )
        self.problems += [problem for _, problems in padded for problem in problems]
        self._kept: dict[int, Aligned] = {}
        self._room = KEPT_VALUES // max(sum(profile.mean.size for profile in reference.profiles.values()), 1)
        paired = reference.lists.axes if isinstance(reference.lists, Lists) else ()
        self._matches = [
            (rows, Matcher(rows, reference.profiles, self._limits[first], reference.samples).match(self._samples))
            for rows in reference.row_sets
            if (first := rows.members[0].output) not in paired
        ]

    def sample(self, position: int) -> Aligned:
        """All outputs of one sample, lined up."""
        if position in self._kept:
            return self._kept[position]
        sample = self._samples[position]
        for rows, matches in self._matches:
            match = matches[position]
            for member in rows.members:
                name, got = member.output, sample.got[member.output]
                in_order = np.take_along_axis(member.table(got), match.order[..., None], 1)
                sample.got[name] = member.untable(in_order, got.shape)
                sample.forgiven[name] += match.forgiven
                if match.tied.any():
                    sample.leave_out(
                        name, member.untable(np.broadcast_to(match.tied[..., None], in_order.shape), got.shape)
                    )
        for name, profile in self._reference.profiles.items():
            if profile.sentinels:
                self._leave_sentinels_out(sample, name, profile)
        if len(self._kept) < self._room:
            self._kept[position] = sample
        return sample

    def _leave_sentinels_out(self, sample: Aligned, name: str, profile: Profile) -> None:
        assert profile.sentinels
        limits, expected, got = self._limits[name], sample.expected[name].astype(float), sample.got[name].astype(float)
        either = (profile.sentinels.at(expected) | profile.sentinels.at(got)) & sample.compared.get(name, True)
        tolerance = max(SPREAD_FLOOR * limits["max_slice_error"], FLOAT32_ROUNDING)  # as for any constant slice
        scales = tolerance, limits["tie_margin"], profile.yardstick
        changes = forgive(ChangedSentinels(either & (expected != got), expected, got, profile.sentinels, *scales))
        sample.forgiven[name] += changes.counts
        sample.leave_out(name, either & ~changes.left)

    def subjects(self) -> list[Subject]:
        """One for each output. In a table, the score that ranks the rows and the class numbers get one each too."""
        tables = {member.output: (rows, member) for rows in self._reference.row_sets for member in rows.members}
        found: list[Subject] = []
        for name, profile in self._reference.profiles.items():
            found += self._of_a_table(*tables[name]) if name in tables else [self._values(name, profile)]
        return found

    def _of_a_table(self, rows: RowSet, member: Member) -> Iterator[Subject]:
        name, ids = member.output, rows.ids.get(member.output, [])
        profile, ranking = self._reference.profiles[name], rows.ranking
        ranking = ranking if ranking and ranking.member == member else None
        profile = ranking.widened(profile) if ranking else profile
        quantities = [column for column in range(member.table(profile.mean).shape[-1]) if column not in ids]

        def of_columns(columns: list[int]) -> Subject:
            kept = np.zeros_like(member.table(profile.whole))
            kept[..., columns] = True
            kept = member.untable(kept, profile.mean.shape)
            return self._values(name, profile.only(kept), kept)

        if quantities:
            yield of_columns(quantities) if ids else self._values(name, profile)
        if ranking and len(quantities) > 1:  # held to the same limits as if it were an output of its own
            yield replace(of_columns([ranking.column]), name=_title(name, [ranking.column]), settings=Output())
        if ids:
            yield self._ids(_title(name, ids) if quantities else name, rows, member)

    def _values(self, name: str, profile: Profile, kept: Array | None = None) -> Subject:
        def pair(subject: Subject, position: int) -> Pair:
            sample, index = self.sample(position), self._indices[position]
            compared = sample.compared.get(name) if kept is None else sample.compared.get(name, np.True_) & kept
            leads = reference.leads_of(index, name) if subject.discrete else None
            sides = sample.expected[name], sample.got[name]
            return Pair(index, reference.labels[index], subject, sample, *sides, compared, leads)

        reference = self._reference
        settings = reference.kinds.get(name) or Output()
        is_boxes = any(name == layout.boxes.output for layout in reference.layouts.values())
        got = Lazy(range(len(self._indices)), lambda at: self._got[at][name])
        discrete = (
            kept is None and not is_boxes and is_discrete(settings.kind, profile, column(reference.samples, name), got)
        )
        layout, names = reference.layouts.get(name), reference.names.get(name, ())
        return Subject(name, settings, profile, self._limits[name], len(got), pair, discrete, layout, names)

    def _ids(self, title: str, rows: RowSet, member: Member) -> Subject:
        """The columns of class numbers in a table. Where some detections are confident, only those are decisions."""
        name, columns = member.output, rows.ids[member.output]
        only_confident = any(rows.confident(sample.expected).any() for sample in self._samples)

        def pair(subject: Subject, position: int) -> Pair:
            sample, index = self.sample(position), self._indices[position]
            expected, got = (numbers(side[name]) for side in (sample.expected, sample.got))
            compared = numbers(sample.compared[name]) > 0 if name in sample.compared else np.ones(got.shape, bool)
            if only_confident:
                confident = rows.confident(sample.expected)[..., None]
                changes = forgive(ChangedClasses(compared & (expected != got), confident))
                sample.forgiven[title] |= changes.counts
                compared &= confident | changes.left
            return Pair(index, self._reference.labels[index], subject, sample, expected, got, compared)

        def numbers(array: Array) -> Array:
            return np.round(member.table(array)[..., columns].astype(float))

        profile, names = Profile.of([numbers(self._samples[0].expected[name])]), self._reference.names.get(name, ())
        return Subject(
            title, Output(kind="labels"), profile, self._limits[name], len(self._indices), pair, True, names=names
        )


def _title(output: str, columns: list[int]) -> str:
    return f"{output}, column {', '.join(map(str, columns))}"
