"""RKNN's own environment, and what is read from the toolkit's output."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import paritygate
from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline.backends.rknn import environment
from paritygate.schemas.params import Tools
from tests.project import targets


def test_the_environment_survives_an_interruption_and_two_runs(tmp_path, monkeypatch):
    (tmp_path / "pins.txt").write_text("")
    monkeypatch.setattr(environment, "REQUIREMENTS", tmp_path / "pins.txt")
    monkeypatch.setenv("PARITYGATE_CACHE", str(tmp_path))
    monkeypatch.delenv("PARITYGATE_RKNN_PYTHON", raising=False)
    real, calls = environment.uv, []

    def uv(*arguments):
        calls.append(arguments[0])
        if len(calls) == 2:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(environment, "uv", uv)
    with pytest.raises(KeyboardInterrupt):
        environment.rknn_python(Tools())
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(environment.rknn_python, [Tools()] * 2)
    assert first == second and Path(first).exists() and calls == ["venv", "pip"] * 2


def test_a_python_without_the_toolkit_is_an_error_only_for_rknn(project):
    project.create("Classifier", targets("mnn"))
    with project.params() as params:
        params["tools"] = {"rknn_python": sys.executable}
    project.stage("plan")
    with project.params() as params:
        params["targets"] = targets("rknn")
    with pytest.raises(ToolError, match="is not a Python with rknn-toolkit2"):
        project.stage("plan")


def test_operators_on_the_cpu_are_warned_of(project):
    target = project.create_on_arrays("Angular", targets("rknn"), [1, 3, 8, 8]).release().targets["rknn"]
    assert "on the CPU" in target.gate.warnings[0] and "/Atan" in target.gate.warnings[0]
    assert any("/Atan" in name for name in target.cost.npu.cpu_operators)
    assert "custom operators" in target.gate.warnings[1]


def test_a_combination_on_which_the_toolkit_aborts(project):
    project.create("Classifier", targets("rknn", precision="int8", platform="rk2118"))
    with pytest.raises(ToolError, match=r"cannot build this model in int8 for rk2118 .*SIGABRT.*Use precision: fp16"):
        project.release()


def test_a_chip_with_no_python_names_its_c_library_and_its_int8_outputs(project):
    project.create("Classifier", targets("rknn", precision="int8", platform="rv1106"), photos=64)
    target, readme = project.release().targets["rknn"], project.released()["rknn/README.md"].decode()
    assert (target.runtime.package, target.outputs[0].dtype) == ("librknnmrt", "int8") and "lite2" not in readme


def test_a_padded_max_pool_as_large_as_its_image_is_right(tmp_path):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 1), torch.nn.MaxPool2d(5, 1, 2))
    assert paritygate.convert(model, list(torch.randn(8, 1, 3, 4, 4)), "rknn", out=tmp_path, platform="rk3588").passed
