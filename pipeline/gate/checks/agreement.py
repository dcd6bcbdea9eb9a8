"""Whether the decisions that an application takes from an output survive."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances import forgive
from paritygate.pipeline.gate.allowances.base import LostIds
from paritygate.pipeline.gate.checks.base import Check, Figure, Unchecked
from paritygate.pipeline.gate.decisions.base import Decision
from paritygate.pipeline.gate.pair import Pair
from paritygate.pipeline.gate.statistics import CHANCE, NOISE_TAIL
from paritygate.pipeline.gate.subject import Subject

# A score has moved by more than noise if it moves this many times the RMS, and the largest, of the kept ones' moves.
BEYOND_USUAL, BEYOND_LARGEST = 8.0, 2.0
MOVES_KEPT = 64  # of one sample's changed decisions


class _OfDecisions(Check):
    @classmethod
    def applies(cls, subject: Subject, decision: Decision | None) -> bool:
        return decision is not None


class Agreement(_OfDecisions):
    """The share of all decisions that survive. A change at a near-tie does not count."""

    name = "min_agreement"

    def __init__(self, subject: Subject, decision: Decision | None) -> None:
        super().__init__(subject, decision)
        self._total = self._changed = 0
        self._by_sample = Counter[str]()  # what was forgiven in each sample on its own

    def add(self, pair: Pair) -> None:
        assert self.decision
        choices = self.decision.choices(pair)
        self._total += len(choices.changed)
        self._changed += int(choices.changed.sum())
        self._by_sample += choices.forgiven

    @property
    def forgiven(self) -> Counter[str]:
        """The changed decisions that do not count, by allowance."""
        return self._by_sample + self._forgiven_in_the_set(self._changed - self._by_sample.total())

    @property
    def exact(self) -> float | None:
        """The agreement with nothing forgiven."""
        return 1 - self._changed / self._total if self._total else None

    def result(self) -> Figure | Unchecked | None:
        assert self.decision
        if self.name not in self.subject.limits:  # as for made-up test vectors, whose decisions are mostly near-ties
            return None
        if not self._total:
            return Unchecked(f"{self.decision.nothing_to_decide()}, so no decision was compared.")
        if not self.limit or self._forgiven_in_the_set(self._total).total() == self._total:
            return Unchecked(f"could have lost all its {self.decision.unit} here, so min_agreement was not checked.")
        lost = self._changed - self.forgiven.total()
        ties = f", and {self._changed - lost} at a tie" if self._changed > lost else ""
        return Figure(1 - lost / self._total, f"{lost} of {self._total} {self.decision.unit} changed{ties}")

    def _forgiven_in_the_set(self, lost: int) -> Counter[str]:
        are_ids = self.subject.discrete and not self.subject.is_text
        return forgive(LostIds(np.broadcast_to(are_ids, lost), self.subject.limits)).counts


@dataclass(frozen=True)
class _Sample:
    label: str
    total: int
    lost: int
    moves: Array  # of the lost decisions' scores, thinned


class SampleAgreement(_OfDecisions):
    """The worst sample's share of decisions that survive, counting only the changes that noise cannot explain."""

    name = "min_sample_agreement"

    def __init__(self, subject: Subject, decision: Decision | None) -> None:
        super().__init__(subject, decision)
        self._samples: list[_Sample] = []
        self._kept, self._squared_moves, self._largest_move = 0, 0.0, 0.0

    def add(self, pair: Pair) -> None:
        assert self.decision
        choices = self.decision.choices(pair)
        lost = choices.lost
        moves, kept = np.sort(choices.moved[lost]), choices.moved[~lost].astype(np.float64)
        thinned = moves[:: len(moves) // MOVES_KEPT + 1].copy()
        self._samples.append(_Sample(pair.label, len(lost), len(moves), thinned))
        self._kept += len(kept)
        self._squared_moves += float(kept @ kept)
        self._largest_move = max(self._largest_move, float(kept.max(initial=0)))

    def result(self) -> Figure | None:
        assert self.decision
        totals = np.array([sample.total for sample in self._samples])
        if totals.max() <= self.subject.discrete:  # with no scores, one change in a sample is never beyond chance
            return None
        sure = self._beyond_chance(totals) if self.subject.discrete else self._beyond_noise()
        shares = sure / np.maximum(totals, totals.mean())
        worst = int(shares.argmax())
        said = f"{sure[worst]:.0f} of {totals[worst]} {self.decision.unit} in {self._samples[worst].label}"
        return Figure(1 - shares[worst], said if sure[worst] else None)

    def _beyond_noise(self) -> Array:
        """Per sample, the lost decisions whose scores moved far more than those of the decisions that were kept."""
        assert self.decision
        usual = (self._squared_moves / max(self._kept, 1)) ** 0.5
        noise = max(BEYOND_USUAL * usual, BEYOND_LARGEST * self._largest_move, NOISE_TAIL * self.decision.tie)
        return np.array([one.lost * np.mean(one.moves > noise) if one.lost else 0 for one in self._samples])

    def _beyond_chance(self, totals: Array) -> Array:
        """With no scores to go by: the lost decisions of each sample that has far more than the others."""
        lost = np.array([sample.lost for sample in self._samples])
        if lost.max() < 2:
            return lost * 0
        from scipy.special import bdtrc

        rates = np.minimum(NOISE_TAIL * (lost.sum() - lost + 1) / (totals.sum() - totals + 1), 0.5)
        return lost * ((lost > 1) & (bdtrc(lost - 1, totals, rates) * len(lost) < CHANCE))
