"""Counted costs, against PyTorch's own counter and against sums worked out by hand."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import paritygate
from paritygate.pipeline.backends.onnx.worker import Worker
from tests.project import trained


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Stepped(nn.Module):
    """What an LSTM computes, in operators that PyTorch's counter sees."""

    def __init__(self, inputs, hidden):
        super().__init__()
        self.cell = nn.LSTMCell(inputs, hidden)

    def forward(self, x):
        return [self.cell(step) for step in x]


def by_torch(module, *inputs):
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        module(*inputs)
    return counter.get_total_flops() // 2


def counted(module, x, folder, dynamic_axes=None):
    """Traced on another batch if that is dynamic, so that only a run can show the shapes."""
    example, file = x[:1] if dynamic_axes else x, str(folder / "model.onnx")
    torch.onnx.export(module, example, file, dynamo=False, input_names=["x"], dynamic_axes=dynamic_axes)
    port = {"name": "x", "runtime_name": "x", "dtype": "float32", "pixels": None, "layout": None, "source_layout": None}
    return Worker().count({"files": [file], "inputs": [port]}, {"x": x.numpy()}, 1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamic_axes", [{}, {"x": {0: "batch"}}])
@pytest.mark.parametrize(
    ("module", "shape", "same_work"),
    [
        (nn.Conv2d(6, 12, (3, 5), 2, 1, groups=3), (2, 6, 11, 9), None),
        (nn.Sequential(nn.ConvTranspose1d(6, 4, 5, 3, groups=2), nn.Linear(23, 3)), (2, 6, 7), None),
        (Calls(lambda x: nn.functional.scaled_dot_product_attention(x[:, :, 2:], x, x[..., 1:])), (2, 3, 5, 8), None),
        (Calls(lambda x: torch.einsum("...ik,...jk->...ij", x, x[:, :, 1:])), (2, 3, 5, 4), None),
        (nn.LSTM(4, 6, bidirectional=True), (5, 2, 4), Calls(lambda x: [Stepped(4, 6)(x) for _ in range(2)])),
    ],
)
def test_multiply_adds_are_those_that_torch_counts(module, shape, same_work, dynamic_axes, tmp_path):
    x = torch.randn(shape)
    found = sum(one.multiply_adds for one in counted(module, x, tmp_path, dynamic_axes).nodes.values())
    assert found == by_torch(same_work or module, x) > 0


@pytest.mark.filterwarnings("ignore")
def test_a_tensor_is_held_until_its_last_use(tmp_path):
    branch = nn.Sequential(nn.Linear(10, 100), nn.ReLU(), nn.Linear(100, 10)).requires_grad_(False)
    with_skip = counted(Calls(lambda x: x + branch.forward(x)), torch.randn(1, 10), tmp_path)
    assert with_skip.peak_values == 10 + 100 + 10  # in the second layer, while the skip waits


def test_each_target_states_its_cost(released):
    network, manifest = trained("Classifier"), released.manifest()
    weights = sum(one.numel() for one in network.parameters())
    for name, target in manifest.targets.items():
        assert target.cost.multiply_adds == by_torch(network, torch.zeros(1, 3, 32, 32)) and not target.cost.int8_share
        assert 1.8 * weights < target.cost.weight_bytes < 4 * weights and target.cost == released.verdict(name).cost
        assert 2 * 3 * 32 * 32 < target.cost.peak_activation_bytes < 100_000
    npu = manifest.targets["rknn"].cost.npu
    assert npu.cycles and npu.memory_traffic_bytes > 2 * weights and npu.activation_bytes and not npu.cpu_operators
    page = (released / "artifacts/report.html").read_text()
    assert page.count("costliest layers") == 3 and "compiler counts" in page


def test_the_largest_size_counts_and_a_file_past_its_limit_is_blocked(tmp_path):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(8, 64), nn.GELU(), nn.Linear(64, 8)).eval()
    samples = [np.random.default_rng(length).normal(size=(1, length, 8)).astype("f") for length in range(3, 15)]
    settings = {"inputs": {"input": {"shape": [1, "length", 8]}}, "export": {"opset": 20}, "precision": "fp32"}
    result = paritygate.convert(network, samples, "mnn", out=tmp_path / "out", gate={"max_size_mb": 0.002}, **settings)
    assert [cause.kind for cause in result.causes] == ["size"] and not (tmp_path / "out").exists(), result
    cost = result.verdicts[-1].cost
    assert (cost.size, cost.multiply_adds) == ("length=14", 14 * 2 * 8 * 64) and not result.warnings
    (repair,) = cost.repairs  # five operators in the place of one
    assert (repair.name, repair.operators, repair.activation_bytes) == ("exact_gelu", 4, 4 * 14 * 64 * 4)


@pytest.mark.parametrize(("kernel", "method", "memory"), [(3, "weights", "normal"), (1, "dynamic", "low")])
def test_mnn_multiplies_in_int8_only_where_that_pays(kernel, method, memory, tmp_path):
    torch.manual_seed(0)
    network = nn.Conv2d(512 // kernel**2, 128, kernel).eval()
    samples = list(torch.randn(64, 1, network.in_channels, 18, 18))
    result = paritygate.convert(network, samples, "mnn", out=tmp_path, precision="int8", arithmetic="fp32")
    target = result.manifest.targets["mnn"]
    assert (target.quantization.method, target.runtime.options["memory"]) == (method, memory)
    assert target.cost.weight_bytes < 1.2 * network.weight.numel()
    pays = method == "dynamic"
    assert (target.cost.int8_share, target.cost.work_against_float < 0.9) == (pays, pays)
    assert ("saves only disk" in str(result)) != pays


def test_mnn_takes_its_quick_gelu_only_where_fp16_hides_it(tmp_path):
    def converted(network, **settings):
        return paritygate.convert(network, samples, "mnn", out=tmp_path, emulate=False, **settings)

    torch.manual_seed(0)
    samples, usual = list(torch.randn(16, 1, 32)), nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 8))
    assert "quick_gelu" in converted(usual).manifest.targets["mnn"].repairs
    nn.init.constant_(usual[0].bias, -2.5)  # there the approximation's error is large beside GELU's own value
    nn.init.zeros_(usual[2].bias)
    assert "quick_gelu" not in converted(usual).manifest.targets["mnn"].repairs
