"""Lining a candidate up with the reference: rows in the same order, and sentinels and ties set aside."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, Lazy, column, select
from paritygate.pipeline.gate.ctc import with_reference_timing
from paritygate.pipeline.gate.decisions.classes import class_axis
from paritygate.pipeline.gate.discrete import is_discrete
from paritygate.pipeline.gate.limits import limits_of
from paritygate.pipeline.gate.pair import Pair
from paritygate.pipeline.gate.profile import SPREAD_FLOOR, Profile
from paritygate.pipeline.gate.reference import Reference, as_judged
from paritygate.pipeline.gate.rows.matching import Matcher
from paritygate.pipeline.gate.rows.sets import Member, RowSet
from paritygate.pipeline.gate.subject import Subject
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Output

FLOAT32_ROUNDING = 1e-6


class Alignment:
    """`expected` and `got` hold the outputs of the samples `indices`, with no fault of structure.

    `expected` is usually the reference's own, but may be any outputs that are to be measured on its yardsticks.
    """

    def __init__(
        self,
        reference: Reference,
        expected: Sequence[Arrays],
        got: Sequence[Arrays],
        indices: Sequence[int],
        limits: Limits,
    ) -> None:
        self._reference, self._indices = reference, indices
        lists, labels = reference.lists, select(reference.labels, indices)
        lined_up = lists.lined_up(expected, got, labels, limits_of(limits, next(iter(lists.axes), "")))
        self.problems, self._unmatched = lined_up.problems, lined_up.unmatched  # of rows or steps lost or added
        self._expected = as_judged(Lazy(range(len(expected)), lambda at: lists.as_tables(expected[at])))
        self._got = as_judged(lined_up.tables)
        self._limits = {name: limits_of(limits, name) for name in reference.profiles}
        for name, padded in reference.padded_lists.items():
            self.problems += padded.problems(self._expected, self._got, labels, self._limits[name])
        matchers = (
            Matcher(rows, reference.profiles, self._limits[rows.members[0].output], reference.samples)
            for rows in reference.row_sets
        )
        self._matches = [matcher.match(self._expected, self._got) for matcher in matchers]
        self._sets = {member.output: (rows, member) for rows in reference.row_sets for member in rows.members}

    def sample(self, position: int) -> tuple[Arrays, Arrays, Arrays]:
        """The reference's outputs, the candidate's lined up with them, and by output the elements to compare.

        What is not compared has the reference's value on both sides. An output that is compared whole has no mask.
        """
        expected, got, compared = self._expected[position], self._got[position], Arrays()
        for rows, matches in zip(self._reference.row_sets, self._matches, strict=True):
            match = matches[position]
            for member in rows.members:
                name, table = member.output, member.table(got[member.output])
                got[name] = member.untable(np.take_along_axis(table, match.order[..., None], 1), got[name].shape)
                if match.tied.any():
                    compared[name] = _by_row(member, ~match.tied, got[name])
        for name, profile in self._reference.profiles.items():
            if ctc := self._ctc(name):
                got[name] = with_reference_timing(expected[name], got[name], *ctc)
            if sentinels := profile.sentinels:
                limits, sides = self._limits[name], (expected[name].astype(float), got[name].astype(float))
                # As much as any other constant slice may be off.
                tolerance = max(SPREAD_FLOOR * limits["max_slice_error"], FLOAT32_ROUNDING)
                tied = sentinels.tied(*sides, tolerance, limits["tie_margin"], profile.yardstick)
                compared[name] = compared.get(name, np.True_) & ~sentinels.matched(*sides, tolerance) & ~tied
        return (
            expected,
            got | {name: np.where(at, got[name], expected[name]) for name, at in compared.items()},
            compared,
        )

    def _ctc(self, name: str) -> tuple[int, int] | None:
        """The axis of the classes and the blank, if the output holds CTC's probabilities."""
        settings, profile = self._reference.kinds.get(name), self._reference.profiles[name]
        if not settings or settings.kind != "sequence" or settings.blank is None or not profile.probabilities:
            return None
        axis = class_axis(name, settings, profile.mean.shape)
        # Of a blank that is no class, the decision says what is wrong.
        return (axis, settings.blank) if settings.blank < profile.mean.shape[axis] else None

    def subjects(self) -> list[Subject]:
        """One for each output. In a table, the score that ranks the rows and the class numbers get one each too."""
        found: list[Subject] = []
        for name, profile in self._reference.profiles.items():
            found += self._of_a_table(*self._sets[name]) if name in self._sets else [self._values(name, profile)]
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
        def pair(position: int) -> Pair:
            expected, got, compared = self.sample(position)
            at = compared.get(name) if kept is None else compared.get(name, np.True_) & kept
            shape = self._reference.shapes[self._indices[position]][name]
            own = self._got[position][name] if self._ctc(name) else None
            return Pair(
                *self._named(position),
                profile,
                expected[name],
                got[name],
                at,
                siblings=(expected, got),
                own_shape=shape,
                own_timing=own,
                unmatched=self._unmatched[position].get(name, 0.0),
                leads=self._reference.leads_of(self._indices[position], name) if discrete else None,
            )

        reference = self._reference
        settings = reference.kinds.get(name) or Output()
        is_boxes = any(name == layout.boxes.output for layout in reference.layouts.values())
        sides = column(reference.samples, name), column(self._got, name)
        discrete = kept is None and not is_boxes and is_discrete(settings.kind, profile, *sides)
        pairs = Lazy(range(len(self._indices)), pair)
        layout, names = reference.layouts.get(name), reference.names.get(name, ())
        return Subject(name, settings, profile, self._limits[name], pairs, discrete, layout, names)

    def _ids(self, title: str, rows: RowSet, member: Member) -> Subject:
        """Where some detections are confident, the classes of the others are near-ties and are not compared."""
        name, columns = member.output, rows.ids[member.output]
        only_confident = any(rows.confident(sample).any() for sample in self._expected)
        profile = Profile.of([member.table(self._expected[0][name])[..., columns]])

        def pair(position: int) -> Pair:
            expected, got, compared = self.sample(position)
            numbers, new = (np.round(member.table(one[name])[..., columns].astype(float)) for one in (expected, got))
            at = member.table(compared[name])[..., columns] if name in compared else np.ones(numbers.shape, bool)
            if only_confident:
                at = at & rows.confident(expected)[..., None]
            return Pair(*self._named(position), profile, numbers, np.where(at, new, numbers), at)

        pairs = Lazy(range(len(self._indices)), pair)
        names = self._reference.names.get(name, ())
        return Subject(title, Output(kind="labels"), profile, self._limits[name], pairs, discrete=True, names=names)

    def _named(self, position: int) -> tuple[int, str]:
        return self._indices[position], self._reference.labels[self._indices[position]]


def _by_row(member: Member, flags: Array, like: Array) -> Array:
    return member.untable(np.broadcast_to(flags[..., None], member.table(like).shape), like.shape)


def _title(output: str, columns: list[int]) -> str:
    return f"{output}, column {', '.join(map(str, columns))}"
