"""What a user is told when an exporter or a converter refuses, crashes, hangs or miscompiles."""

import re

import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import paritygate
from paritygate.pipeline.backends.ncnn import pnnx
from paritygate.pipeline.backends.rknn import crashing_rules
from tests import faults
from tests.injection import diagnosed

torch.manual_seed(0)
ROWS = list(torch.randn(12, 1, 6, 16))


class Odd(nn.Module):
    def forward(self, x):
        return x.sin()


def has_sine(file):
    return file.suffix == ".onnx" and any(node.op_type == "Sin" for node in onnx.load(file).graph.node)


class Layers(nn.Module):
    def __init__(self, middle):
        super().__init__()
        self.first, self.middle, self.last = nn.Linear(16, 16), middle, nn.Linear(16, 4)

    def forward(self, x):
        return self.last(self.middle(self.first(x).tanh()).relu())


@pytest.mark.parametrize(
    ("script", "said"),
    [("echo 'error: no such layout'; kill -SEGV $$", "it last said: error: no such layout"), ("sleep 600", "no ")],
)
def test_a_converter_that_names_nothing_is_traced_to_a_line(script, said, monkeypatch, tmp_path):
    def failing_on_a_sine(source, *more, real=pnnx._command):
        return ["sh", "-c", script] if has_sine(source.file) else real(source, *more)

    monkeypatch.setattr(pnnx, "_command", failing_on_a_sine)
    monkeypatch.setattr(pnnx, "max_silence_for", lambda file, _: lambda _: 1 if has_sine(file) else 600)
    with pytest.raises(paritygate.ToolError) as refused:
        paritygate.convert(Layers(Odd()), ROWS, "ncnn", "fp32", tmp_path, route="simplified")
    message, line = str(refused.value), Odd.forward.__code__.co_firstlineno + 1
    assert re.search(rf"It stops at Sin \(node /middle/Sin; module middle; \S*test_refusals.py, line {line}\)", message)
    assert said in message and "Fix: remove `route` from targets.ncnn. With that it converts" in message


class Sampled(nn.Module):
    def forward(self, x):
        return torch.special.i0(x)


def test_an_operator_that_no_exporter_has_is_named_with_its_module_and_line(tmp_path):
    with pytest.raises(paritygate.ToolError, match=r"It stops at \S*i0\S* \(module middle; \S*test_refusals.py, line"):
        paritygate.convert(Layers(Sampled()), ROWS, "mnn", "fp32", tmp_path)


class Summed(nn.Module):
    def forward(self, x):
        return F.avg_pool2d(x, 3, 1, 1, divisor_override=2)


def test_an_exporter_whose_graph_is_wrong_gives_way_to_the_next(tmp_path, capsys):
    assert paritygate.convert(Layers(Summed()), ROWS, "mnn", "fp32", tmp_path).passed
    assert "the dynamo exporter's is used" in capsys.readouterr().err


class Frozen(nn.Module):
    def forward(self, x):
        return x * float(x.shape[1])


def test_a_size_that_tracing_froze_is_named_with_its_line(tmp_path):
    samples = [*ROWS[:6], *(row[:, :4] for row in ROWS[6:])]
    result = paritygate.convert(Frozen(), samples, "mnn", "fp32", tmp_path, export={"exporter": "torchscript"})
    assert result.causes[0].kind == "traced_branch" and "test_refusals.py" in result.causes[0].message, result


class Power(nn.Module):
    def __init__(self):
        super().__init__()
        self.basis, self.bands = nn.Linear(16, 32, bias=False), nn.Linear(16, 8)

    def forward(self, x):
        z = self.basis(x)
        z = z * z
        return self.bands((z[..., :16] + z[..., 16:] + 0.1).log())


def test_rknn_starts_again_without_a_rule_that_hangs(monkeypatch, tmp_path):
    monkeypatch.setattr(crashing_rules, "RULE_SECONDS", 10)
    result = paritygate.convert(Power(), ROWS, "rknn", out=tmp_path, platform="rk3588")
    assert "disable_rule:fuse_exmatmul_mul" in result.manifest.targets["rknn"].repairs, result


@pytest.mark.parametrize("shape", [[1, 3, 32, 32], [1, 16]])
def test_an_input_times_255_inside_an_audited_graph_is_no_wrong_operator(project, shape):
    project.create("Classifier", {}) if len(shape) == 4 else project.create_on_arrays("Features", {}, shape)
    fault = faults.at_input(lambda add, x: add("Mul", x, faults.floats(255)))
    assert diagnosed(project.export(), fault, "onnx", "fp32").causes[0].kind == "normalization"
