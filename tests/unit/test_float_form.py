"""The calls that are replaced as a model runs or is traced, against PyTorch's own; and the float form of QDQ graphs."""

import numpy as np
import pytest
import torch
from torch import nn

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.model.exporters.flat import Flat
from paritygate.pipeline.passes.base import Example, floats, weights
from paritygate.pipeline.passes.dequantizing import dequantize, integer_operators
from paritygate.pipeline.passes.graphs import scalar
from paritygate.pipeline.passes.running import GraphRunner
from tests.sources import Function

pytestmark = pytest.mark.filterwarnings("ignore")
X = torch.randn(1, 18, 7, generator=torch.Generator().manual_seed(0))


def cached(net, x):
    net.cache[:] = x
    return net.cache * 1


@pytest.mark.parametrize(
    "function",
    [
        lambda net, x: x.half(),
        lambda net, x: x.to("cpu", torch.bfloat16),
        lambda net, x: x.type(torch.HalfTensor),
        lambda net, x: x.type_as(net.cache),
        lambda net, x: x.sum(0, keepdim=True, dtype=torch.float16),
        torch.autocast("cpu")(lambda net, x: x @ torch.eye(7)),
        cached,
    ],
)
def test_half_precision_is_widened(function):
    flat = Flat(Function(function, cache=torch.zeros_like(X).half()), ["x"], [])
    assert torch.equal(flat(X)[0], X) and flat.float_form.half
    assert flat.named(X, as_given=True)["output"].element_size() == 2


def test_torchscript_is_widened():
    layer = nn.Linear(7, 7).requires_grad_(False)
    traced = torch.jit.trace(
        Function(torch.autocast("cpu")(lambda net, x: net.layer(x)), layer=layer), X, check_trace=False
    )
    torch.testing.assert_close(Flat(traced, ["x"], [])(X)[0], layer(X))


def test_an_ordinary_model_runs_untouched_after_its_first_run():
    modes = []

    def function(net, x):
        modes.append(torch._C._len_torch_function_stack())
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    flat = Flat(Function(function), ["x"], [])
    assert torch.equal(flat(X)[0], flat(X)[0]) and modes[1] == 0 and not flat.float_form


def test_fake_quantisation_rounds_weights_and_clips_activations():
    def function(net, x):
        return [torch.fake_quantize_per_tensor_affine(one * 2, 0.01, 28, 0, 255) for one in (x, X.flip(1))]

    flat = Flat(Function(function), ["x"], [])
    activations, fixed = flat(X.clone())
    torch.testing.assert_close(activations, (X * 2).clamp(-0.28, 2.27))
    torch.testing.assert_close(fixed, function(None, X)[1])
    assert flat.float_form.levels == 256
    with pytest.raises(UserError, match="Give the module itself"):
        Flat(torch.jit.trace(Function(lambda net, x: function(net, x)[0]), X.clone(), check_trace=False), ["x"], [])


@pytest.mark.parametrize(
    ("body", "levels", "tolerance"),
    [
        ("q = QuantizeLinear(x, step, zero) y = DequantizeLinear(q, step, zero)", [256], 0.0051),
        ("q = QuantizeLinear(x, step, zero) c = Clip(q, zero, top) y = DequantizeLinear(c, step, zero)", [16], 0.0051),
        ("q = QuantizeLinear<axis=0>(x, steps) y = DequantizeLinear<axis=0>(q, steps)", [256], 0.011),
        ("t = Tanh(w) q = QuantizeLinear(t, step) v = DequantizeLinear(q, step) y = Add(x, v)", [], 1e-6),
        (
            "q = QuantizeLinear<block_size=3>(w, blocks) v = DequantizeLinear<block_size=3>(q, blocks) y = Add(x, v)",
            [],
            1e-6,
        ),
        ("a = Abs(x) q = Cast<to=2>(a) y = DequantizeLinear(q, step, zero)", [], 1e-6),
    ],
)
def test_a_qdq_graph_differs_from_its_float_form_by_half_a_step_at_most(body, levels, tolerance):
    constants = {"step": scalar(0.01), "zero": np.array(9, np.uint8), "top": np.array(24, np.uint8), "w": weights(2, 4)}
    constants |= {"steps": floats(0.001, 0.02), "blocks": floats(0.1, 0.2, 0.3, 0.001).reshape(2, 2)}
    example = Example(f"(float[2,4] x) => (float[2,4] y) {{ {body} }}", constants, opset=21)
    model, inputs = example.model(), {"x": weights(2, 4) * 5}
    assert dequantize(model) == levels and not integer_operators(model)
    wanted = GraphRunner(example.model()).run(inputs)["y"]
    np.testing.assert_allclose(GraphRunner(model).run(inputs)["y"], wanted, atol=tolerance)


def masked(one, other):
    wave = torch.cat([one, other], 1).flatten(1)
    spectrum = torch.stft(wave, 16, 4, 12, torch.hamming_window(12), normalized=True, return_complex=True)
    return (spectrum / (spectrum.conj() + 9) - spectrum.abs()).transpose(1, 2)[:, 1:].permute(0, 2, 1)


@pytest.mark.parametrize(
    ("spectrum", "settings"),
    [
        (torch.complex, {"n_fft": 16, "window": torch.hann_window(16)}),
        (lambda one, other: torch.polar(one, other)[0], {"n_fft": 17, "hop_length": 5, "center": False}),
        (lambda one, other: one * torch.exp(1j * other), {"n_fft": 16, "win_length": 11, "normalized": True}),
        (lambda one, other: one + other * 1j, {"n_fft": 9, "onesided": False, "length": 40}),
        (lambda one, other: torch.view_as_complex(torch.stack([one, other], -1)), {"n_fft": 16, "length": 21}),
        (masked, {"n_fft": 16}),
    ],
)
def test_istft_is_traced_in_real_numbers_for_any_number_of_frames(spectrum, settings):
    model = Function(lambda net, x: torch.istft(spectrum(*x.chunk(2, 1)), **settings))
    traced, longer = torch.jit.trace(Flat(model, ["x"], []), X, check_trace=False), torch.randn(1, 18, 12)
    assert "aten::istft" not in str(traced.inlined_graph) and "ComplexFloat" not in str(traced.inlined_graph)
    torch.testing.assert_close(traced(longer)[0], model(longer), atol=1e-4, rtol=1e-4)
