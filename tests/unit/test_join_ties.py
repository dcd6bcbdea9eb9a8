"""Which outputs of a part `join` is given as the reference decided them."""

import numpy as np
import pytest

from paritygate.pipeline.gate.judge import changed_at_ties
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.reference import saved_reference
from paritygate.schemas.params import Output


@pytest.mark.parametrize(("lead", "settled"), [(1e-4, ["y"]), (2.0, [])])
def test_a_near_tie_is_settled_and_a_confident_decision_is_not(lead, settled):
    samples = [{"y": one} for one in np.random.default_rng(0).normal(size=(16, 1, 4))]
    reference = saved_reference(samples, {"y": Output(kind="classes")})
    expected = np.array([[1 + lead, 1, -1, -2]])
    got = expected[:, [1, 0, 2, 3]]
    assert changed_at_ties(reference, {"y": expected}, {"y": got}, merged_limits("fp16")) == settled
