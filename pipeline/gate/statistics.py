"""Summing errors up so that correct samples cannot hide wrong ones, and telling a pattern from chance."""

import numpy as np

from paritygate.pipeline._support.arrays import Array, rms

NOISE_TAIL = 5  # in correct int8 builds the worst sample has up to about this many times the median's error
CLEARLY_CORRECT = 0.5  # of a limit
SMALLEST_GROUP = 4  # fewer samples are judged one by one, against a limit of their own
SPARE_TIES = 3  # rows that may come or go in a set, beyond those that the reference makes likely
CHANCE = 1e-3  # that noise alone makes any place of an output look like a pattern


def undiluted(errors: Array, limit: float) -> tuple[float, int]:
    """The samples' error with the correct ones left out, and how many samples that leaves.

    The RMS of all would fall with every correct sample that is added, until any fault passed. So this is the larger of
    that RMS and the median of the samples that are not clearly correct.
    """
    doubtful = errors[errors > CLEARLY_CORRECT * limit]
    median = float(np.median(doubtful)) if len(doubtful) >= SMALLEST_GROUP else 0.0
    return max((rms(errors), len(errors)), (median, len(doubtful)))


def recurring(counts: Array, trials: Array | int, least: int = 3, usual: bool = False) -> Array:
    """Which places went wrong in most of their trials, where noise like that of the other places would not.

    `counts` says how often each place went wrong, and `least` is the smallest count that can be a pattern. Noise
    often keeps to a part of an output, so its rate is taken from the places that it reached; with `usual`, from all.
    """
    trials = np.broadcast_to(trials, counts.shape)
    most = counts > trials / 2
    found = most & (counts >= least)
    if found.any():
        from scipy.special import bdtrc  # slow to import, and a correct build seldom comes here

        others = ~found if usual else (counts > 0) & ~most
        rate = np.clip(2 * counts[others].sum() / max(trials[others].sum(), 1), 0.01, 0.5)
        found[found] = bdtrc(counts[found] - 1, trials[found], rate) * np.count_nonzero(counts) < CHANCE
    return found
