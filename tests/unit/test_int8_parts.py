"""Choosing where to clip, and writing what `tune` found into params.yaml."""

import contextlib

import numpy as np
import pytest

from paritygate.pipeline.backends import clipping
from paritygate.pipeline.project.settings.save import save_quantize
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
        save_quantize("t", Quantize(method="kl", keep_float=["/a/Conv", "x: #y"]))
    written = (tmp_path / "params.yaml").read_bytes().decode()
    changed = [line for line in written.splitlines(True) if line not in text.splitlines(True)]
    assert len(changed) == 1 and "keep_float: [/a/Conv, 'x: #y']" in changed[0] and "# why" in written
