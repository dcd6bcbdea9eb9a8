"""Choosing where to clip, and writing what `tune` found into params.yaml."""

import contextlib

import numpy as np
import pytest

from paritygate.pipeline.backends import clipping
from paritygate.pipeline.project.settings.save import save_quantize
from paritygate.pipeline.quantize.rounding import rounded_levels
from paritygate.schemas.params import Quantize


@pytest.mark.parametrize("method", ["percentile", "kl"])
def test_clipping_ignores_an_outlier(method):
    values = np.append(np.abs(np.random.default_rng(0).normal(size=500_000)), 40)
    assert 2.5 < clipping.threshold(method, np.histogram(values, clipping.BINS, (0, 40))[0], 40) < 12


@pytest.mark.parametrize(
    "text",
    [
        "# top\r\ntargets:\r\n    t:\r\n        model: 'm'  # why\r\n"
        "        precision: int8\r\n\r\n    # next\r\n    u: {a: 1}\r\n",
        "targets:\n  t: {model: m, precision: int8}  # why\n  # next\n  u: {a: 1}\nlist:\n  - one\n",
    ],
)
def test_saving_changes_only_the_targets_line(tmp_path, text):
    (tmp_path / "params.yaml").write_bytes(text.encode())
    with contextlib.chdir(tmp_path):
        save_quantize("t", "", Quantize(method="kl", keep_float=["/a/Conv", "x: #y"]))
    written = (tmp_path / "params.yaml").read_bytes().decode()
    changed = [line for line in written.splitlines(True) if line not in text.splitlines(True)]
    assert len(changed) == 1 and "keep_float: [/a/Conv, 'x: #y']" in changed[0] and "# why" in written


def test_rounding_by_the_effect_on_the_output_loses_less_and_keeps_each_rows_peak():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(4000, 12)) @ random.normal(size=(12, 96)) + random.normal(0, 0.3, (4000, 96))
    exact = random.normal(size=(20, 96))
    exact *= 127 / np.abs(exact).max(1, keepdims=True)
    nearest, fitted = (rounded_levels(exact, known) for known in ([], [np.cov(inputs[:2000].T)]))
    before, after = (np.linalg.norm(inputs[2000:] @ (levels - exact).T) for levels in (nearest, fitted))
    assert np.array_equal(nearest, np.round(exact)) and after < 0.5 * before and (np.abs(fitted).max(1) == 127).all()
