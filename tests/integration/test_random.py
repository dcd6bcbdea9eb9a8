"""Models that draw noise, and outputs whose length depends on the data."""

import contextlib
import sys

import numpy as np
import pytest
import torch

import paritygate
from paritygate.pipeline._support.errors import GateError
from tests import looping
from tests.project import targets


@pytest.mark.parametrize("form", ["pickle", "onnx"])
def test_random_nodes_are_named_and_can_become_inputs(project, form):
    np.save(project / "values.npy", np.random.default_rng(0).normal(size=(12, 8)))
    project.create_looping("Noisy", targets("ncnn", "mnn"), {"values": [1, 8]}, "values.npy")
    if form == "onnx":
        torch.onnx.export(looping.Noisy(), (torch.zeros(1, 8),), project / "net.onnx", dynamo=False)
        with project.params() as params:
            params["models"]["net"] |= {"checkpoint": "net.onnx", "build": None}
    assert "`noise_inputs: true`" in project.cli("check").err
    with contextlib.suppress(GateError):
        project.export()
    cause = project.verdict("export").causes[0]
    assert cause.kind == "random"
    assert "(RandomNormalLike)" in cause.message
    assert "`noise_inputs: true`" in cause.fix
    with project.params() as params:
        params["models"]["net"]["noise_inputs"] = True
    assert [port.noise for port in project.release().targets["ncnn"].inputs] == [None, "normal"]
    np.save(project / "one.npy", np.zeros((1, 8), "f"))
    run = [sys.executable, project / "artifacts/net/release/mnn/run.py", "one.npy"]
    assert project.run(*run).ok().out != project.run(*run).ok().out


def test_an_output_whose_length_depends_on_the_data_is_released(tmp_path):
    samples = list(torch.randn(12, 1, 10, 3, generator=torch.Generator().manual_seed(0)))
    result = paritygate.convert(looping.Selecting(), samples, "mnn", "fp32", tmp_path / "release")
    assert result.passed, result
    assert result.manifest.onnx.outputs[0].shape == ["output_0", 3]
    assert paritygate.verify(tmp_path / "release").targets["mnn"].status == "passed"
