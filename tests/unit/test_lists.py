"""The gate on outputs whose number of rows changes with the data."""

import numpy as np
import pytest

from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.reference import saved_reference
from paritygate.pipeline.gate.runs import judge_run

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


def test_a_list_of_single_values_is_refused():
    scores = [{"scores": one["scores"]} for one in REFERENCE[1:]]
    assert "changes shape with the data" in saved_reference(scores).refusal()
    assert not saved_reference(REFERENCE).refusal()
