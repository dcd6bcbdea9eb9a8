"""Repaired models on the real runtimes, on inputs that their samples did not show; and builds that a repair breaks."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import paritygate
from paritygate.pipeline._support.errors import GateError, UserError
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.passes.graphs import save_graph
from paritygate.pipeline.passes.running import GraphRunner
from tests import faults
from tests.awkward import EXAMPLES, assert_same_meaning, draw
from tests.project import targets
from tests.released import released_model

ON_THE_HOST = [
    (key, backend)
    for key, (name, *_) in EXAMPLES.items()
    for backend in ("ncnn", "mnn")
    if name in backend_named(backend).faults
]
# These hold infinities or discard NaN, which each runtime could treat its own way. The rest are in test_models.
DELICATE = ("nan_guard", "float_masks", "cumulative_sum", "modulo", "arg_max", "strided_slice", "computed_lookups")
DELICATE += ("round_to_even",)


@pytest.mark.parametrize(("key", "backend"), [one for one in ON_THE_HOST if one[0].startswith(DELICATE)])
def test_a_released_example_is_right_on_awkward_values(key, backend, tmp_path):
    name, _, example = EXAMPLES[key]
    save_graph(example.model(), tmp_path / "example.onnx")
    samples = [draw(example, seed, awkward=False) for seed in range(1, 13)]
    result = paritygate.convert(tmp_path / "example.onnx", samples, backend, "fp32", tmp_path / "release")
    assert result.passed, result
    assert name in result.manifest.targets[backend].repairs
    original = GraphRunner(example.model())
    with released_model(result, tmp_path) as session:
        for inputs in (draw(example, seed) for seed in range(24)):
            assert_same_meaning(original.run(inputs), session.run(inputs), inputs)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.projections = nn.Linear(16, 48)

    def forward(self, x, keep):
        heads = (part.reshape(1, -1, 2, 8).transpose(1, 2) for part in self.projections(x).chunk(3, -1))
        return F.scaled_dot_product_attention(*heads, attn_mask=keep)


def padded(count, left):
    places = np.arange(6)[::-1] if left else np.arange(6)
    masks = [np.tri(6, dtype=bool) & (places < 6 - number % 3) for number in range(count)]
    return [{"x": torch.randn(1, 6, 16).numpy(), "keep": mask[None, None]} for mask in masks]


@pytest.mark.parametrize("backend", ["ncnn", "mnn"])
def test_attention_that_was_gated_on_right_padding_is_right_on_left_padding(backend, tmp_path):
    model = Attention().requires_grad_(False)
    result = paritygate.convert(model, padded(12, left=False), backend, out=tmp_path / "release")
    with released_model(result, tmp_path) as session:
        for sample in padded(6, left=True):
            expected = model(*map(torch.tensor, sample.values())).numpy()
            np.testing.assert_allclose(session.run(sample)["output"], expected, atol=0.01)
    for readme in "README.md", f"{backend}/README.md":
        assert result.manifest.targets[backend].conditions[0] in (result.release / readme).read_text()


def test_wholly_masked_rows_are_released_on_rknn(tmp_path):
    result = paritygate.convert(Attention(), padded(12, left=True), "rknn", out=tmp_path, platform="rk3588")
    assert result.passed and "nan_guard" in result.manifest.targets["rknn"].repairs, result


class Step(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(16, 16, batch_first=True)

    def forward(self, x, h, c):
        y, (h, c) = self.lstm(x, (h, c))
        return y * 2, h, c


def test_one_step_of_an_lstm_reaches_rknn(tmp_path):
    samples = [tuple(torch.randn(3, 1, 1, 16)) for _ in range(12)]
    assert paritygate.convert(Step(), samples, "rknn", out=tmp_path, platform="rk3588").passed


class Lengths(nn.Module):
    """MNN converts it with or without `less_than` and `l2_norm`."""

    def forward(self, x):
        return torch.where(x.abs() < 0.5, x, x * 2) / (x.norm(dim=-1, keepdim=True) + 1)


ROWS = list(torch.randn(12, 1, 4, 8, generator=torch.Generator().manual_seed(0)))


def crashing(model):
    model.graph[0].op_type = "NoSuchOperator"


@pytest.mark.parametrize("fault", [faults.scale_output(2), crashing])
def test_a_repair_that_breaks_the_build_is_left_out(fault, tmp_path):
    with faults.miscompile(fault, only_with="less_than"):
        result = paritygate.convert(Lengths(), ROWS, "mnn", "fp32", tmp_path)
    target = result.manifest.targets["mnn"]
    assert list(target.left_out) == ["less_than"] and target.repairs == ["l2_norm"]
    assert "The repair less_than is left out" in target.gate.warnings[0]


def test_a_repair_that_only_the_gate_finds_out_is_named_with_a_fix_that_works(tmp_path):
    samples = [*ROWS[:2], ROWS[2] * 100, *ROWS[3:]]  # the check of the route runs 8 of the 12, and not this one
    clipped = faults.at_input(lambda add, x: add("Min", x, faults.floats(20)))
    with faults.miscompile(clipped, only_with="less_than"):
        result = paritygate.convert(Lengths(), samples, "mnn", "fp32", tmp_path)
        assert [cause.kind for cause in result.causes] == ["repair"]
        assert "skip_repairs: [less_than]" in result.causes[0].fix
        assert paritygate.convert(Lengths(), samples, "mnn", "fp32", tmp_path, skip_repairs=["less_than"]).passed


class HiddenNan(nn.Module):
    """The NaN that `where` discards has been through a transpose, which breaks float_masks' condition."""

    def forward(self, x):
        return torch.where(x.mT > -3, (x + 3).sqrt().mT, x.mT)


@pytest.mark.parametrize("count", [12, 80])
def test_a_repair_that_is_needed_and_changes_the_model_blocks_it(count, tmp_path):
    samples = list(torch.rand(count, 1, 4, 8))
    samples[-1][0, 1, 2] = -4  # among 80, the build's own proof does not run the last
    result = paritygate.convert(HiddenNan(), samples, "ncnn", "fp32", tmp_path, route="simplified")
    assert not result.passed and result.causes[0].kind == "repair", result
    assert "float_masks changes the model" in result.causes[0].message and not any(tmp_path.iterdir())


def test_a_backends_own_repair_can_be_skipped(project):
    project.create("Faint", targets("ncnn", skip_repairs=["round_fp16_weights"])).export()
    with pytest.raises(GateError):
        project.target("ncnn")
    assert project.verdict("ncnn").causes[0].kind == "weight_underflow"
    with project.params() as params:
        params["targets"]["ncnn"]["skip_repairs"] = ["nan_gard"]
    with pytest.raises(UserError, match=r"no repair `nan_gard`\. Did you mean `nan_guard`"):
        project.stage("plan")
