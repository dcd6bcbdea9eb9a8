"""The limits on an Arm CPU, and the choice of the samples that it runs."""

import numpy as np
import pytest

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.evaluate.budget import BUDGET, hardest_first, within_budget
from paritygate.pipeline.gate.arm_limits import arm_limits, for_the_hardest
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.reference import saved_reference
from paritygate.pipeline.gate.runs import judge_run
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Output
from paritygate.schemas.records import SampleLoad


def test_a_users_fp16_limit_can_loosen_arms_but_never_tighten_it():
    usual = arm_limits("fp16").max_error
    assert arm_limits("fp16", merged_limits("fp16", Limits(max_error=0.001))).max_error == usual
    assert arm_limits("fp16", merged_limits("fp16", Limits(max_error=0.5))).max_error == 0.5
    assert arm_limits("fp16", stated=Limits(max_error=0.01)).max_error == 0.01
    assert arm_limits("int8").max_error == merged_limits("int8").max_error


def test_the_hardest_samples_get_room_up_to_the_limit_on_one_sample():
    limits = arm_limits("fp16")
    assert for_the_hardest(limits, 32, 32) == limits
    few = for_the_hardest(limits, 1, 1000)
    assert few.max_error == few.max_sample_error == limits.max_sample_error and few.max_variation_error < 1


def test_a_check_that_cannot_fail_on_so_few_samples_is_not_shown_as_passed():
    logits = [{"y": one} for one in np.random.default_rng(0).normal(size=(32, 1, 10))]
    reference = saved_reference(logits, {"y": Output(kind="classes")})

    def figures(count):
        limits = for_the_hardest(arm_limits("fp16"), count, 32)
        return judge_run([reference], logits[:count], range(count), limits).outputs[0]

    names = {count: {check.name for check in figures(count).checks} for count in (1, 2, 8)}
    assert names[8] - names[2] == {"min_agreement", "max_systematic_error"}
    assert names[2] - names[1] == {"max_variation_error"} and "min_sample_agreement" in names[1]
    assert "min_agreement was not checked" in figures(2).unchecked[0]


def test_an_unknown_precision_is_an_error():
    assert merged_limits("int4-weights") == merged_limits("int8")
    with pytest.raises(UserError, match="Did you mean `fp16`"):
        merged_limits("bfp16")


def loads(*rows):
    return {at: SampleLoad(loudest=loud, quietest=quiet, work=work) for at, (loud, quiet, work) in enumerate(rows)}


def test_the_worst_the_loudest_the_quietest_and_each_size_come_first():
    found = loads((1, 1, 5), (1, 1, 5), (90, 1, 5), (1, 1e-4, 5), (1, 1, 5))
    errors = {0: 0.001, 1: 0.02, 2: 0.001, 3: 0.001, 4: 0.002}
    assert hardest_first(errors, found)[:3] == [1, 2, 3]
    found[0].work = 50
    assert hardest_first(errors, found)[:2] == [1, 0]


def test_the_budget_holds_at_least_one_sample():
    assert within_budget([1, 0], dict.fromkeys(range(2), 3 * BUDGET), BUDGET) == [1]
    assert within_budget([2, 1, 0], dict.fromkeys(range(3), 0.4 * BUDGET), BUDGET) == [2, 1]


@pytest.mark.parametrize(("limit", "warns"), [(None, False), (0.0, True)])
def test_only_an_agreement_that_was_waived_is_called_unchecked(limit, warns):
    samples = [{"y": one} for one in np.random.default_rng(0).normal(size=(4, 1, 10))]
    reference = saved_reference(samples, {"y": Output(kind="classes")})
    limits = merged_limits("fp16").model_copy(update={"min_agreement": limit})
    assert bool(judge_run([reference], samples, reference.indices, limits).outputs[0].unchecked) == warns
