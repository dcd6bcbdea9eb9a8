"""CTC's timing is forgiven, and nothing else."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from paritygate.pipeline.gate.allowances.ctc_timing import timing_error
from paritygate.pipeline.runtime.texts import decoded
from tests.judging import failures

LINES = st.lists(st.integers(0, 2), min_size=2, max_size=6)


def probabilities(line):
    return (0.97 * np.eye(4)[line] + 0.0075)[None]


@given(LINES)
def test_one_step_is_forgiven_exactly_when_the_text_stays(line):
    expected = probabilities(line)
    for step, other in np.ndindex(len(line), 4):
        got = probabilities(changed := [*line[:step], other, *line[step + 1 :]])
        is_same = np.array_equal(decoded(np.array(line), 0), decoded(np.array(changed), 0))
        np.testing.assert_allclose(timing_error(expected, got - expected, 2, 0), (got - expected) * is_same, atol=1e-12)


def test_steps_that_lose_a_symbol_together_and_a_wrong_sum_stay():
    expected, lost = probabilities([0, 1, 1, 0]), probabilities([0, 0, 0, 0])
    np.testing.assert_allclose(timing_error(expected, lost - expected, 2, 0), 0)
    np.testing.assert_allclose(timing_error(expected, -expected / 2, 2, 0), 0, atol=1e-12)


def read_with(swing, drop):
    """Forty lines whose symbols end at a step that swings by `swing`. The first line's last symbol falls by `drop`."""
    random = np.random.default_rng(0)
    steps = np.insert(np.repeat(random.integers(1, 30, (40, 12)), 2, 1), np.arange(2, 25, 2), 0, 1)
    steps[:, -3] = 0
    logits = 12 * np.eye(30)[steps] + random.normal(0, 0.1, (*steps.shape, 30))
    logits[:, 1::3, 0] = 10.5
    moved = logits + random.normal(0, 0.01, logits.shape)
    moved[:, 1, 0] += swing * random.choice([-1, 1], 40)
    moved[0, -2, 0] += drop
    return [softmax(one, -1)[:, None] for one in (logits, moved)]


@pytest.mark.parametrize(("swing", "failed"), [(3, []), (0, ["min_sample_agreement"])])
def test_a_lost_symbol_is_weighed_against_all_the_noise_of_the_other_lines(swing, failed):
    assert failures(*read_with(swing, drop=4), "int8", kind="sequence", blank=0) == failed
