"""Ordinary models that no vendor's converter takes as they are, on the real runtimes and on unseen inputs."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import paritygate
from tests.ordinary import DYNAMIC, FIXED, Ordinary, samples_of
from tests.project import ROOT
from tests.released import released_model

ELSEWHERE = [("linear_attention", "mnn"), ("batch_statistics", "mnn"), ("folded_patches", "mnn")]


def assert_right_on(samples, model, result, tmp_path):
    assert result.passed, result
    with released_model(result, tmp_path) as session:
        for sample in samples:
            np.testing.assert_allclose(session.run({"x": sample.numpy()})["output"], model(sample), atol=2e-3)


@pytest.mark.parametrize(("name", "backend"), [*((name, "ncnn") for name in FIXED), *ELSEWHERE])
def test_a_rare_operator_is_released_and_right(name, backend, tmp_path):
    result = paritygate.convert(model := Ordinary(name), samples_of(name), backend, "fp32", tmp_path / "release")
    assert_right_on(samples_of(name, 5), model, result, tmp_path)


def test_mnn_is_never_given_a_product_of_two_vectors(tmp_path):
    model, samples = Ordinary("dot_product"), samples_of("dot_product")
    result = paritygate.convert(model, samples, "mnn", "fp32", tmp_path / "release")
    assert_right_on(samples_of("dot_product", 5), model, result, tmp_path)
    assert "dot_product" in result.manifest.targets["mnn"].repairs


@pytest.mark.parametrize("name", DYNAMIC)
def test_a_dynamic_length_holds_on_ncnn_at_lengths_that_were_not_gated(name, tmp_path):
    result = paritygate.convert(model := Ordinary(name), samples_of(name), "ncnn", "fp32", tmp_path / "release")
    assert_right_on(samples_of(name, 4, lengths=(2, 8, 16, 31)), model, result, tmp_path)


@pytest.mark.parametrize("name", ["zeros_before_a_max_pool", "batch_statistics"])
def test_rknn_takes_it_too(name, tmp_path):
    result = paritygate.convert(Ordinary(name), samples_of(name), "rknn", out=tmp_path, platform="rk3588")
    assert result.passed and result.verdicts[-1].error < 0.005, result


@pytest.mark.parametrize("name", ["warp", "best_rows", "sampled_row", "looked_up_positions", "causal_by_triangle"])
def test_computed_indices_hold_in_a_phones_arithmetic(name, tmp_path):
    result = paritygate.convert(Ordinary(name), samples_of(name), "ncnn", out=tmp_path, devices=["arm64"])
    assert result.passed, result


def test_a_slice_of_the_scoreboard(tmp_path):
    """In a process of its own, since importing PyTorch's suites changes its global settings."""
    command = [sys.executable, "-m", "benchmarks.operators", "--jobs", "1", "--one-in", "80"]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"PARITYGATE_BENCHMARKS": str(tmp_path)}, check=True)
    results = {file.stem: json.loads(file.read_text()) for file in tmp_path.glob("operators/*.json")}
    assert len(results) >= 5
    assert {cell["outcome"] for cells in results.values() for cell in cells.values()} <= {"right", "repaired"}, results
