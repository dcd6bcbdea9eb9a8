"""Judging streams and outputs of varying length, on made-up arrays."""

import numpy as np
import pytest

from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.runs import judge_run
from paritygate.pipeline.gate.streams import streams_alone
from paritygate.pipeline.runtime.streams import run_stream
from paritygate.schemas.params import Output

RANDOM = np.random.default_rng(0)
STREAMS = [
    {name: RANDOM.normal(size=(steps, 1, 8)).astype("f") for name in ("out", "next")} for steps in (400, 900, 50)
]


def judged(change, name="out"):
    got = [one | {name: one[name] + change(len(one[name])) * RANDOM.normal(size=one[name].shape)} for one in STREAMS]
    streams = streams_alone(STREAMS, range(3), list("abc"), {"held": "next"}, {}, None)
    return streams.judge(got, range(3), merged_limits("fp16")).run


def between(start, end, size):
    return lambda steps: (size * ((start <= np.arange(steps)) & (np.arange(steps) < end)))[:, None, None]


def test_a_stream_feeds_each_output_to_its_input():
    stream = {"x": np.arange(4.0)[:, None], "total": np.array([10])}
    outputs = run_stream(lambda one: {"sum": one["x"] + one["total"] - 1e-4}, stream, {"total": "sum"})
    np.testing.assert_allclose(outputs["sum"][:, 0], [10, 11, 13, 16], atol=1e-3)


def test_even_noise_within_the_limits_passes():
    run = judged(lambda _: 0.015)
    assert run.passed
    assert [(line.output, line.steps, line.is_state) for line in run.timelines] == [
        ("out", 900, False),
        ("next", 900, True),
    ]


@pytest.mark.parametrize(("start", "end", "size"), [(790, 900, 0.055), (600, 620, 0.12)])
def test_late_steps_cannot_hide_behind_the_early_ones(start, end, size):
    run = judged(between(start, end, size))
    assert not run.passed
    assert run.outputs[0].error < merged_limits("fp16").max_error


def test_a_state_that_no_application_reads_is_plotted_but_blocks_nothing():
    run = judged(between(100, 900, 0.5), "next")
    assert run.passed
    assert run.timelines[1].errors[0] == 0 < 0.3 < run.timelines[1].errors[-1]


def ragged(change):
    outputs = [{"audio": RANDOM.normal(size=(1, 40 + 7 * number)).astype("f")} for number in range(12)]
    reference = Reference(outputs, range(12), list("abcdefghijkl"), {"audio": Output(kind="sequence", axis=0)})
    got = [{"audio": change(number, one["audio"])} for number, one in enumerate(outputs)]
    return judge_run([reference], got, range(12), merged_limits("fp16"))


def test_outputs_of_varying_length_are_compared_sample_by_sample():
    assert ragged(lambda _, audio: audio * 1.001).passed
    assert not ragged(lambda _, audio: audio[:, ::-1]).passed
    assert not ragged(lambda number, audio: np.concatenate([audio[:, :-9], audio[:, -9:] * (number != 11)], 1)).passed
    assert "another length" in ragged(lambda _, audio: audio[:, :-1]).problems[0]
