"""Mistakes in the outputs that an application writes for `verify --outputs`, and versions and limits of devices."""

import numpy as np
import pytest

from paritygate import UserError
from paritygate.pipeline.bundle.results import padding_cause, read_results
from paritygate.pipeline.gate.costs import hold_to_limits, version_warnings
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.reference import saved_reference
from paritygate.pipeline.gate.runs import judge_run
from paritygate.pipeline.gate.unused_limits import unused_limits
from paritygate.pipeline.gate.verdicts import verdict_of
from paritygate.pipeline.judge.resize_effects import output_change
from paritygate.pipeline.runtime.program import version_number
from paritygate.schemas.bundle import Runtime
from paritygate.schemas.limits import Limits
from paritygate.schemas.ports import Port
from paritygate.schemas.verdict import Measured, Run

MAP = np.random.default_rng(0).normal(size=(1, 5, 3, 3)).astype("f")
PADDED = np.pad(MAP.reshape(5, 9), [(0, 0), (0, 3)])
IDS = np.array([[3, 0, -1, 70000]])


def read(folder, expected, written, shape=None):
    (folder / "0").mkdir()
    written.tofile(folder / "0/output_0.bin")
    port = Port(name="y", runtime_name="y", shape=shape or list(expected.shape), dtype=expected.dtype.name)
    return read_results(folder, [port], [{"y": expected}])


@pytest.mark.parametrize(
    ("expected", "written", "shape", "said"),
    [
        (MAP, PADDED, None, "cstep"),
        (MAP, np.zeros((1, 2, 3, 3, 4), "f"), None, "NC4HW4"),
        (MAP, MAP.astype("f2"), None, "float16"),
        (IDS, IDS, None, "int64"),
        (IDS, IDS.astype("i4"), None, "holds integers"),
        (IDS, IDS, [1, "n"], "holds integers"),
    ],
)
def test_a_file_that_is_not_plain_float32_is_named_for_what_it_is(tmp_path, expected, written, shape, said):
    with pytest.raises(UserError, match=said):
        read(tmp_path, expected, written, shape)


def test_integers_as_floats_are_read(tmp_path):
    assert np.array_equal(read(tmp_path, IDS, IDS.astype("f"))[0]["y"], IDS)


def test_a_block_that_was_copied_across_padding_has_that_cause(tmp_path):
    assert "cstep" in padding_cause([{"y": MAP}], read(tmp_path, MAP, PADDED.ravel()[: MAP.size])).message
    assert not padding_cause([{"y": MAP}], [{"y": -MAP}])


def measured(version="1.0"):
    return Measured(cpu="", runtime_version=version, median_ms=1, p95_ms=1, peak_memory_mb=1)


@pytest.mark.parametrize(
    ("found", "is_same"),
    [
        ("3.6.1", True),
        ("3.6.10", False),
        ("13.6.1", False),
        ("API: 3.6.1 (ab) DRV: 0.9", True),
        ("2.0 DRV: 3.6.1", False),
    ],
)
def test_versions_are_compared_whole(found, is_same):
    run = Run(name="ssh", passed=True, ran_on="ssh", measured=measured(found))
    assert (not version_warnings(run, Runtime(package="MNN", version="3.6.1", options={}))) == is_same
    assert (version_number(found) == version_number("3.6.1")) == is_same


def test_a_limit_on_latency_is_unused_only_where_nothing_was_timed():
    outputs, stated = [{"y": MAP * at} for at in range(3)], Limits(max_latency_ms=5)
    verdict = verdict_of("t", "fp32", [judge_run([saved_reference(outputs)], outputs, range(3), merged_limits("fp32"))])
    assert "ssh device" in next(unused_limits(verdict, stated, ["y"]))
    hold_to_limits(verdict.runs[0], measured(), stated)
    assert not list(unused_limits(verdict, stated, ["y"]))


def test_a_resize_that_loses_boxes_has_an_ordinary_error():
    before = [{"y": np.random.default_rng(at).uniform(0, 50, (4 + at, 5))} for at in range(8)]
    after = [{"y": one["y"][1::2]} for one in before]
    assert 0 < output_change(saved_reference(before), before, after, merged_limits("fp16"))[0] < 3
