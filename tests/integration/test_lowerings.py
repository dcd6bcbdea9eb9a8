"""Ordinary models that no vendor's converter takes as they are, on the real runtimes and on unseen inputs."""

import zlib

import numpy as np
import pytest

import paritygate
from benchmarks.operators.scoring import REPAIRED, RIGHT, TARGETS, score
from benchmarks.operators.suites import all_cases
from tests.ordinary import DYNAMIC, FIXED, Ordinary, samples_of
from tests.released import released_model

ELSEWHERE = [("linear_attention", "mnn"), ("batch_statistics", "mnn"), ("folded_patches", "mnn")]
ONE_IN = 50  # of the scoreboard's cases, by a hash of the name


def assert_right_on(samples, model, result, tmp_path):
    assert result.passed, result
    with released_model(result, tmp_path) as session:
        for sample in samples:
            np.testing.assert_allclose(session.run({"x": sample.numpy()})["output"], model(sample), atol=2e-3)


@pytest.mark.parametrize(("name", "backend"), [*((name, "ncnn") for name in FIXED), *ELSEWHERE])
def test_a_rare_operator_is_released_and_right(name, backend, tmp_path):
    result = paritygate.convert(model := Ordinary(name), samples_of(name), backend, "fp32", tmp_path / "release")
    assert_right_on(samples_of(name, 5), model, result, tmp_path)


@pytest.mark.parametrize("name", DYNAMIC)
def test_a_dynamic_length_holds_on_ncnn_at_lengths_that_were_not_gated(name, tmp_path):
    result = paritygate.convert(model := Ordinary(name), samples_of(name), "ncnn", "fp32", tmp_path / "release")
    assert_right_on(samples_of(name, 4, lengths=(2, 8, 16, 31)), model, result, tmp_path)


@pytest.mark.parametrize("name", ["zeros_before_a_max_pool", "batch_statistics"])
def test_rknn_takes_it_too(name, tmp_path):
    result = paritygate.convert(Ordinary(name), samples_of(name), "rknn", out=tmp_path, platform="rk3588")
    assert result.passed and result.verdicts[-1].error < 0.005, result


@pytest.mark.parametrize("name", ["warp", "best_rows", "looked_up_positions", "causal_by_triangle"])
def test_computed_indices_hold_in_a_phones_arithmetic(name, tmp_path):
    result = paritygate.convert(Ordinary(name), samples_of(name), "ncnn", out=tmp_path, devices=["arm64"])
    assert result.passed, result


def test_a_slice_of_the_scoreboard(tmp_path):
    cases = list(all_cases(lambda key: zlib.crc32(key.encode()) % ONE_IN == 0))
    assert {case.suite for case in cases} == {"ONNX", "ModuleInfo", "OpInfo"}
    for case in cases:
        cells = score(case, list(TARGETS), tmp_path / case.key)
        assert all(cell.outcome in (RIGHT, REPAIRED) for cell in cells.values()), (case.key, cells)
