"""The gate on outputs whose number of rows changes with the data."""

import numpy as np
import pytest

from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.reference import Reference, saved_reference
from paritygate.pipeline.gate.runs import judge_run
from paritygate.schemas.params import Output
from tests.judging import failures

RANDOM = np.random.default_rng(0)


def found(count):
    scores = np.sort(RANDOM.uniform(0.3, 1, count))[::-1]
    return {"boxes": RANDOM.uniform(0, 300, (count, 4)), "scores": scores, "classes": RANDOM.integers(0, 9, count)}


REFERENCE = [found(count) for count in [0, *RANDOM.integers(1, 20, 39)]]


def rows(sample, kept):
    return {name: array[kept] for name, array in sample.items()}


def noisy(sample):
    return sample | {name: sample[name] * RANDOM.normal(1, 5e-4, sample[name].shape) for name in ("boxes", "scores")}


def passes(change, precision="fp16"):
    candidate = [change(at, noisy(one) if precision == "fp16" else one) for at, one in enumerate(REFERENCE)]
    return judge_run([saved_reference(REFERENCE)], candidate, range(len(candidate)), merged_limits(precision)).passed


def test_rounding_and_a_few_rows_at_the_threshold_pass():
    assert passes(lambda at, one: one, "fp32") and passes(lambda at, one: one)
    assert passes(lambda at, one: found(1) if at == 0 else rows(one, slice(-1)) if at % 10 == 0 else one)


def test_in_fp32_those_rows_are_too_many():
    assert not passes(lambda at, one: rows(one, slice(-1)) if at % 10 == 1 else one, "fp32")


LONGEST = np.argmax([len(one["scores"]) for one in REFERENCE])
FAULTS = {
    "the last row of each is lost": lambda at, one: rows(one, slice(-1)),
    "nothing is found": lambda at, one: rows(one, slice(0)),
    "one sample loses a third": lambda at, one: rows(one, slice(-7)) if at == LONGEST else one,
    "rows come twice": lambda at, one: rows(one, np.arange(len(one["scores"])).repeat(2)),
    "the order is reversed": lambda at, one: rows(one, slice(None, None, -1)),
    "boxes are shifted": lambda at, one: one | {"boxes": one["boxes"] + 8},
    "scores are lower": lambda at, one: one | {"scores": one["scores"] * 0.95},
    "classes are off by one": lambda at, one: one | {"classes": one["classes"] + 1},
    "the lists disagree": lambda at, one: one | {"scores": one["scores"][1:]},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_list_fails(fault):
    assert not passes(FAULTS[fault])


def test_a_list_of_single_values_is_compared_in_its_order():
    scores = [{"scores": one["scores"]} for one in REFERENCE[1:]]
    reference, indices, limits = saved_reference(scores), range(len(scores)), merged_limits("fp16")
    assert not reference.refusal()
    assert judge_run([reference], scores, indices, limits).passed
    assert not judge_run([reference], [{"scores": one["scores"][::-1]} for one in scores], indices, limits).passed


def _best_queries(replace):
    """Sorted rows of a box and a score. `replace(rows, random)` changes the candidate's before they are sorted."""
    random = np.random.default_rng(0)
    rows = random.uniform(0.1, 0.9, (24, 200, 5))
    rows[..., 4] = 0.9 * random.uniform(0.3, 1, (24, 200)) ** 12 + 0.02
    rows = np.take_along_axis(rows, np.argsort(-rows[..., 4])[..., None], 1)
    got = rows * (1 + random.normal(0, 3e-4, rows.shape))
    for sample in got:
        replace(sample, random)
    return rows, np.take_along_axis(got, np.argsort(-got[..., 4])[..., None], 1)


def _other_queries(count, among):
    def replace(rows, random):
        rows[random.choice(among, count, replace=False)] = random.uniform(0.1, 0.9, (count, 5)) * [1, 1, 1, 1, 0.2]

    return replace


def test_a_few_faint_queries_may_be_others_in_a_sorted_table():
    assert not failures(*_best_queries(_other_queries(2, np.arange(60, 200))), kind="detections")


@pytest.mark.parametrize(("count", "among"), [(12, np.arange(60, 200)), (1, np.arange(5)), (1, [100])])
def test_many_queries_a_confident_one_or_one_rank_may_not(count, among):
    assert failures(*_best_queries(_other_queries(count, among)), kind="detections")


@pytest.mark.parametrize(("count", "passes"), [(12, True), (40, False)])
def test_one_flat_photo_may_have_more_of_them(count, passes):
    counts = iter([count] + [0] * 23)
    sides = _best_queries(lambda rows, random: _other_queries(next(counts), np.arange(60, 200))(rows, random))
    assert (not failures(*sides, kind="detections")) == passes


@pytest.mark.parametrize(
    ("picks_rows", "score", "passes"), [(True, 0.3, True), (True, 0.7, False), (False, 0.3, False)]
)
def test_a_query_that_a_top_k_has_picked_may_just_pass_the_threshold(picks_rows, score, passes):
    gained = iter([True] + [False] * 23)

    def replace(rows, random):
        if next(gained):
            rows[150] = 0.5, 0.5, 0.05, 0.05, score

    expected, got = ([{"y": rows} for rows in side] for side in _best_queries(replace))
    reference = Reference(expected, range(24), [""] * 24, {"y": Output(kind="detections")}, picks_rows=picks_rows)
    assert judge_run([reference], got, range(24), merged_limits("fp16")).passed == passes
