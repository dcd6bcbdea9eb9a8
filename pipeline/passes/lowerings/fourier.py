"""Fourier transforms, as a product with the matrix of sines and cosines."""

from collections.abc import Callable

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.passes.base import Example, GraphPass, weights
from paritygate.pipeline.passes.tensors import Call, NotLowerable, Tensor, lower

MAX_LENGTH = 4096  # its matrix then takes 67 MB


def _stft(call: Call) -> Tensor:
    signal, window = call[0], call.optional(2)
    length, step = window.shape[0] if window else int(call[3].array.item()), int(call[1].array.item())
    batch, samples, parts = [*signal.shape, 1][:3]
    matrix = _matrix(length, parts, length, np.fft.rfft if call.setting("onesided", 1) else np.fft.fft)
    frames = signal.reshape(batch, samples * parts).take(
        np.arange(0, samples - length + 1, step)[:, None] * parts + np.arange(length * parts), 1
    )
    if window and window.is_fixed:
        matrix = matrix * np.repeat(window.array, parts)[:, None]
    elif window:
        frames = frames * window.take(np.arange(length).repeat(parts), 0)
    return frames.along(-1, matrix).reshape(*frames.shape[:2], -1, 2)


def _dft(call: Call) -> Tensor:
    assert call.node.graph is not None
    values, given = call[0], call.optional(2)
    axis = (
        int(given.array.item()) if given else call.setting("axis", 1 if call.node.graph.opset_imports[""] < 20 else -2)
    )
    is_inverse, is_half = call.setting("inverse"), call.setting("onesided")
    count, parts = values.shape[axis], values.shape[-1]
    usual = 2 * (count - 1) if is_inverse and is_half else count
    length = int(wanted.array.item()) if (wanted := call.optional(1)) else usual
    function = getattr(np.fft, f"{'i' if is_inverse else ''}{'r' if is_half else ''}fft")
    moved = values.move(axis, -2)
    result = moved.reshape(-1, count * parts) @ _matrix(count, parts, length, function)
    return result.reshape(*moved.shape[:-2], -1, 1 if is_inverse and is_half else 2).move(-2, axis)


def _matrix(count: int, parts: int, length: int, function: Callable[..., Array]) -> Array:
    """The matrix of that numpy transform on `count` real or complex points, with real and imaginary parts paired."""
    if max(count, length) > MAX_LENGTH:
        raise NotLowerable
    result = function(np.eye(count) if parts == 1 else np.kron(np.eye(count), [[1], [1j]]), length)
    return np.ascontiguousarray(result).view(np.float64).astype(np.float32)


PASS = GraphPass(
    summary="`STFT` and `DFT`, of up to 4,096 points.",
    trigger=["STFT", "DFT"],
    edit=lambda model: lower(model, {"STFT": _stft, "DFT": _dft}),
    examples=[
        Example(
            "(float[1,20,1] x) => (float[1,5,4,2] y) { t = Tanh(x) y = STFT(t, step, window) }",
            {"step": np.array(3, np.int64), "window": weights(6)},
            opset=18,
        ),
        Example("(float[1,5,3,2] x) => (float[1,5,3,2] y) { t = Tanh(x) y = DFT<inverse=1>(t) }", opset=18),
    ],
)
