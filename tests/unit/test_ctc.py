"""CTC's timing is set aside, and nothing else."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from paritygate.pipeline.gate.ctc import with_reference_timing
from paritygate.pipeline.gate.decisions.lines import decoded

LINES = st.lists(st.integers(0, 2), min_size=2, max_size=6)


def probabilities(line):
    return (0.97 * np.eye(4)[line] + 0.0075)[None]


@given(LINES)
def test_one_step_is_set_aside_exactly_when_the_text_stays(line):
    expected = probabilities(line)
    for step, other in np.ndindex(len(line), 4):
        got = probabilities(changed := [*line[:step], other, *line[step + 1 :]])
        is_same = np.array_equal(decoded(np.array(line), 0), decoded(np.array(changed), 0))
        np.testing.assert_allclose(with_reference_timing(expected, got, 2, 0), expected if is_same else got)


def test_steps_that_lose_a_symbol_together_and_a_wrong_sum_stay():
    expected, lost = probabilities([0, 1, 1, 0]), probabilities([0, 0, 0, 0])
    np.testing.assert_allclose(with_reference_timing(expected, lost, 2, 0), lost)
    np.testing.assert_allclose(with_reference_timing(expected, expected / 2, 2, 0), expected / 2)
