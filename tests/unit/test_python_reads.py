"""Finding, from a trace, what Python reads of sizes and values."""

import pytest
import torch

from paritygate.pipeline.model.exporters.flat import Flat
from paritygate.pipeline.model.exporters.tracing import effect_of, watched_trace
from tests.tracing import CORRECT, FAULTY

OF_VALUES = list(FAULTY)[list(FAULTY).index("rescales_bytes") :]


def reads_that_matter(case):
    model, samples, _ = case.made()
    flat = Flat(model, list(samples[0]), [])
    with torch.no_grad():
        flat(*samples[0].values())
        reads = [one for one in watched_trace(flat, samples[0]).reads if one.value is not None]
        return [(one, effect) for one in reads if (effect := effect_of(flat, samples[0], one, None))]


@pytest.mark.parametrize("name", [name for name in FAULTY if name != "pools_to_a_grid"])  # there Python reads nothing
def test_each_frozen_read_is_found_and_known_as_a_size_or_a_value(name):
    found = reads_that_matter(FAULTY[name])
    assert found and all(bool(read.inputs) == (name in OF_VALUES) for read, _ in found)
    assert all("tracing.py, line" in read.line for read, _ in found)


@pytest.mark.parametrize("name", CORRECT)
def test_asserts_and_logging_do_not_matter(name):
    assert not reads_that_matter(CORRECT[name])


def test_the_weights_that_a_trace_leaves_out_are_named():
    assert reads_that_matter(FAULTY["picks_an_expert_by_index"])[0][1].weights == ["dense.1"]
