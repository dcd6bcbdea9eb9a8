"""Helpers for the tests of models as people have them."""

import numpy as np
import onnxruntime
import torch
from torch import nn

import paritygate
from tests.released import released_model


class Function(nn.Module):
    """A function of some layers and tensors as a module."""

    def __init__(self, function, **attributes):
        super().__init__()
        self.function = function
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def drawn(count, *shape):
    return [(one,) for one in torch.randn(count, *shape, generator=torch.Generator().manual_seed(count))]


def in_onnx_runtime(path):
    """The file as a function, with no fusion into integer kernels."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    return lambda x: session.run(None, {session.get_inputs()[0].name: x.numpy()})


def convert(model, samples, backend, tmp_path, precision="fp32", **settings):
    settings |= {"platform": "rk3588"} if backend == "rknn" else {"emulate": False}
    return paritygate.convert(model, samples, backend, precision, tmp_path / "release", **settings)


def assert_right(result, original, unseen, tmp_path, tolerance=1e-4):
    """Runs the release on inputs that the gate has not seen. The tolerance is a share of each output's peak."""
    assert result.passed, result
    (target,) = result.manifest.targets.values()
    with released_model(result, tmp_path) as session, torch.no_grad():
        for inputs in unseen:
            got = session.run({port.name: one.numpy() for port, one in zip(target.inputs, inputs, strict=True)})
            wanted = original(*inputs)
            for one, other in zip(got.values(), [wanted] if torch.is_tensor(wanted) else wanted, strict=True):
                expected = torch.as_tensor(other).float().numpy()
                np.testing.assert_allclose(one, expected, atol=tolerance * np.abs(expected).max(), strict=True)
