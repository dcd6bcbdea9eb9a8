"""What `paritygate.convert` and `compare` make of their arguments, before any converter runs."""

import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from torch import nn

import paritygate
from paritygate.pipeline.standalone.run import ModelRun
from paritygate.schemas import Verdict

ROWS = list(torch.randn(4, 1, 4))


class Two(nn.Module):
    def forward(self, ids, mask=None):
        return ids


def jobs_for(tmp_path, samples, **settings):
    return ModelRun(Two(), samples, {"backend": "mnn", "precision": "fp16", **settings}, tmp_path).jobs


def test_inputs_and_sizes_come_from_the_samples(tmp_path):
    samples = [(torch.ones(1, n, dtype=torch.int16), np.ones((1, n))) for n in (3, 5, 3, 5)]
    job = jobs_for(tmp_path, iter(samples)).calibrate
    assert {name: (one.shape, one.dtype) for name, one in job.inputs.items()} == {
        "ids": ([1, "ids_1"], "int64"),
        "mask": ([1, "ids_1"], "float32"),
    }
    assert job.sizes == [{"ids_1": 3}, {"ids_1": 5}] and job.model == "Two"
    assert jobs_for(tmp_path, torch.ones(6, 4)).calibrate.inputs["ids"].shape == [1, 4]
    assert list(jobs_for(tmp_path, ROWS, inputs={"text": {"shape": (1, 4)}}).calibrate.inputs) == ["text"]


def locked():
    module = nn.Linear(4, 2)
    module.lock = threading.Lock()
    return module


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"backend": "ncn"}, "\n  backend: there is no backend `ncn`. Did you mean `ncnn`"),
        ({"precison": "fp16"}, "precison: unknown setting. Did you mean `precision`"),
        ({"backend": "rknn"}, "platform: rknn needs the chip"),
        ({"gate": {"min_cosine": 2}}, "gate.min_cosine: 2 is not valid"),
        ({"build": "a:b"}, "only where the model is a checkpoint's path"),
        ({"samples": []}, "samples is empty"),
        ({"samples": ["a sentence"]}, r"samples\[0\] is of type str"),
        ({"samples": {"input": ROWS}}, "samples is of type dict"),
        ({"samples": [(row, 7) for row in ROWS]}, "Leave out any labels"),
        ({"samples": [*ROWS, torch.ones(1, 2, 4)]}, r"samples\[4\] has shape \[1, 2, 4\].*the same axes"),
        ({"samples": "absent.npy"}, "absent.npy does not exist"),
        ({"module": {"weight": ROWS[0]}}, "The model is of type dict"),
        ({"out": None}, "out is of type NoneType. Give a path"),
        ({"out": "/dev/null/release"}, "cannot be written to /dev/null/release"),
        ({"name": ["net"]}, "name is of type list"),
        ({"state": 3}, "state is of type int"),
        ({"module": locked()}, "cannot be copied.*lock"),
    ],
)
def test_bad_input_raises_and_leaves_nothing(tmp_path, arguments, message):
    with pytest.raises(paritygate.UserError, match=message):
        paritygate.convert(**{"module": nn.Linear(4, 2), "samples": ROWS, "out": tmp_path / "release"} | arguments)
    assert not any(tmp_path.iterdir())


def test_compare_gives_a_verdict_that_prints_and_shows():
    values = torch.randn(20, 10, requires_grad=True)
    same = paritygate.compare({"<b>": values}, {"<b>": values.half()}, outputs={"<b>": {"kind": "classes"}})
    assert same and isinstance(same, Verdict) and str(same).startswith("✓") and "<b>" not in same._repr_html_()
    assert Verdict.model_validate_json(same.model_dump_json()).passed
    doubled = paritygate.compare({"y": values}, {"y": 2 * values}, precision="fp32")
    assert not doubled and doubled.causes[0].kind == "output_scale" and "Cause: [output_scale]" in repr(doubled)
    assert not paritygate.compare({"y": values}, {"y": values.half()}, gate={"max_error": 1e-9}).passed
    with pytest.raises(paritygate.UserError, match="Did you mean `fp16`"):
        paritygate.compare({"y": values}, {"y": values}, precision="fp15")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: paritygate.compare(ROWS, ROWS, outputs=["output"]), "outputs is of type list"),
        (lambda: paritygate.compare(ROWS, ROWS, gate=0.5), "gate is of type float"),
        (lambda: paritygate.compare(None, ROWS), "is of type NoneType"),
        (lambda: paritygate.verify(None), "release is of type NoneType"),
        (lambda: paritygate.verify("release", device=0), "device is of type int"),
        (lambda: paritygate.verify("release", outputs={}), "outputs is of type dict"),
    ],
)
def test_compare_and_verify_name_an_argument_of_the_wrong_type(call, message):
    with pytest.raises(paritygate.UserError, match=message):
        call()


def test_a_tilde_stands_for_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    np.save(tmp_path / "rows.npy", np.stack(ROWS))
    assert paritygate.compare("~/rows.npy", "~/rows.npy").passed
    calls = {
        "rows.npy is no part of a release": lambda: paritygate.convert(nn.Linear(4, 2), ROWS, out="~"),
        "absent.npy": lambda: paritygate.convert(nn.Linear(4, 2), "~/absent.npy", out="~/release"),
        "absent.pt": lambda: paritygate.convert("~/absent.pt", "~/rows.npy", out="~/release"),
        "release": lambda: paritygate.verify("~/release"),
    }
    for said, call in calls.items():
        with pytest.raises(paritygate.UserError, match=f"{tmp_path}/{said}"):
            call()


def test_importing_it_is_light_and_compare_needs_no_torch():
    program = """
import sys, paritygate
assert not {"numpy", "pydantic"} & sys.modules.keys()
assert paritygate.compare({"y": [[1.0], [2.0]]}, {"y": [[1.0], [2.0]]}).passed
assert not {"torch", "onnx", "onnxruntime", "dvc"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
