"""Spearman's rank correlation within each group, for scores whose order is what counts."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline.gate.metrics.base import Scores, Task, Unit, share
from paritygate.schemas.records import Label
from paritygate.schemas.verdict import Answer


class RankCorrelation(Task):
    """A sample with several scores is a group. Samples with one are grouped by the labels, or are all one group."""

    def answer(self, outputs: Arrays, unit: Unit) -> Array:
        return outputs[self.name].ravel().astype(np.float64)

    def labelled(self, label: Label, unit: Unit) -> Array:
        words = [word for value in label.values for word in value.replace(",", ".").split()]
        try:
            return np.array([float({"true": "1", "false": "0"}.get(word.lower(), word)) for word in words])
        except ValueError:
            raise self.misfit(unit, "is no number. Give each score's relevance, with more for a better one.") from None

    def tally(self, answer: Array, truth: Array, unit: Unit) -> tuple[str, Array]:
        if len(answer) != len(truth):
            raise self.misfit(unit, f"has {len(truth)} numbers for {len(answer)} scores. Give one for each.")
        group = unit.label if len(answer) > 1 else self.truth.labels.get(unit.label, Label()).group
        return group, np.stack([answer, truth])

    def scores(self, tallies: Sequence[tuple[str, Array]]) -> Scores:
        from scipy.stats import spearmanr

        groups = defaultdict(list)
        for group, pairs in tallies:
            groups[group].append(pairs)
        ranked = [(got, truth) for got, truth in map(np.hstack, groups.values()) if truth.min() < truth.max()]
        correlations = [spearmanr(got, truth).statistic if got.min() < got.max() else 0 for got, truth in ranked]
        firsts = [truth[got == got.max()].min() == truth.max() for got, truth in ranked]
        return {"rank correlation": share(sum(correlations), len(ranked)), "recall@1": share(sum(firsts), len(ranked))}

    def shown(self, answer: Array, unit: Unit) -> Answer:
        if len(answer) == 1:
            return Answer(text=f"{answer[0]:.4g}")
        return Answer(text=", ".join(f"number {at} ({answer[at]:.3g})" for at in np.argsort(-answer)[:3]))
