"""Every option that a bundle states takes effect in its run.py: with the other value, the outputs change."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import paritygate
from paritygate.pipeline.backends import BACKENDS, backend_named
from paritygate.pipeline.backends.mnn.int8 import OPTIONS
from paritygate.schemas.bundle import Runtime
from tests.phone import arm_python, on_a_phone

NCNN_OFF = dict.fromkeys(backend_named("ncnn").runtime_options("fp32"), False)
# By option: the backend, the device that honours it, the options beside it, and its two values.
CASES = {
    "precision": ("mnn", "cpu", {"memory": "normal"}, ("high", "low")),
    "memory": ("mnn", "cpu", {"precision": "high"}, ("normal", "low")),
    "use_fp16_storage": ("ncnn", "cpu", NCNN_OFF, (False, True)),
    "use_fp16_arithmetic": ("ncnn", "cpu", NCNN_OFF | {"use_fp16_storage": True}, (False, True)),
    "use_bf16_storage": ("ncnn", "cpu", NCNN_OFF, (False, True)),
    "use_fp16_packed": ("ncnn", "vulkan", NCNN_OFF, (False, True)),
    "use_bf16_packed": ("ncnn", "vulkan", NCNN_OFF, (False, True)),
}
EFFECTS = """
import json, os, sys, numpy as np
os.chdir(sys.argv[1]); sys.path.insert(0, ".")
import run
spec, sample = json.load(open("model.json")), np.random.default_rng(0).normal(size=(1, 8, 12, 12)).astype("f")
for name, (device, others, values) in json.loads(sys.argv[2]).items():
    outputs = []
    for value in values:
        spec["runtime"]["options"] = {**others, name: value}
        outputs += run.Model(spec, device, 1).run({spec["inputs"][0]["name"]: sample}).values()
    print("\\neffect", name, np.abs(outputs[0] - outputs[1]).max() / np.abs(outputs[0]).max(), flush=True)
"""


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(8, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 1), nn.ReLU(), nn.Conv2d(32, 8, 3)).eval()


def samples(scale=1.0):
    return list(scale * torch.randn(64, 1, 8, 12, 12, generator=torch.Generator().manual_seed(0)))


def test_every_option_has_a_case():
    stated = (backend_named(name).runtime_options(arithmetic) for name in BACKENDS for arithmetic in ("fp16", "fp32"))
    assert {name for options in [*stated, OPTIONS] for name in options} == set(CASES)


@pytest.mark.parametrize(("backend", "precision"), [("mnn", "int8"), ("ncnn", "fp32")])
def test_each_option_changes_the_outputs(backend, precision, tmp_path):
    result = paritygate.convert(network(), samples(), backend, precision, tmp_path, emulate=False)
    runtime = Runtime(**json.loads((tmp_path / backend / "model.json").read_text())["runtime"])
    assert result.passed and runtime.options.keys() == {name for name, case in CASES.items() if case[0] == backend}
    effects = {}
    for device, python in ("cpu", arm_python(runtime)), ("vulkan", [sys.executable]):
        cases = {name: case[1:] for name, case in CASES.items() if case[:2] == (backend, device)}
        command = [*python, "-Bc", EFFECTS, tmp_path / backend, json.dumps(cases)]
        lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
        effects |= {line.split()[1]: float(line.split()[2]) for line in lines if line.startswith("effect")}
    assert effects.keys() == runtime.options.keys() and all(5e-5 < one < 0.05 for one in effects.values()), effects


def test_mnns_int8_is_gated_as_the_vendors_own_call_computes_it(tmp_path):
    import MNN

    net, inputs = network(), samples()
    verdict = paritygate.convert(net, inputs, "mnn", "int8", tmp_path, arithmetic="fp32").verdicts[-1]
    spec = json.loads((tmp_path / "mnn/model.json").read_text())
    names = [[port["runtime_name"] for port in spec[side]] for side in ("inputs", "outputs")]
    runtime = MNN.nn.create_runtime_manager(({"numThread": 1, "precision": 1, "memory": 2},))
    module = MNN.nn.load_module_from_file(str(tmp_path / "mnn/model.mnn"), *names, runtime_manager=runtime)
    got = []
    for one in inputs:
        output = MNN.expr.convert(module.forward([MNN.expr.const(one.numpy(), list(one.shape))])[0], MNN.expr.NCHW)
        got.append(np.array(output.read()))
    own = paritygate.compare({"y": torch.stack([net(one) for one in inputs]).detach()}, {"y": np.stack(got)}, "int8")
    assert verdict.error == pytest.approx(own.error, rel=0.1)


def test_mnns_int8_is_right_on_a_phone_for_quiet_inputs(tmp_path):
    """There MNN keeps 127 ÷ a row's largest value in fp16, which overflows for a row below 0.002."""
    net, inputs = network(), samples(2e-4)
    for layer in net[::2]:
        layer.bias.data *= 0
    net[4].weight.data *= 1000
    result = paritygate.convert(net, inputs[8:], "mnn", "int8", tmp_path)
    assert result.passed, result
    expected = np.stack([net(one).detach().numpy() for one in inputs[:8]])
    assert np.std(on_a_phone(tmp_path / "mnn", [(one,) for one in inputs[:8]]) - expected) < 0.03 * expected.std()
