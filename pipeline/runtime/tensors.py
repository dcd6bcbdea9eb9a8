"""Conversions between a model's inputs and outputs and a runtime's tensors. `port` is an entry of model.json."""

from __future__ import annotations

from typing import Any

import numpy as np


def is_pixels(array: Any, port: dict[str, Any]) -> bool:
    """Whether the array is 8-bit pixels, batch × height × width × channels. An image input also takes a tensor."""
    return bool(port["pixels"]) and array.dtype == np.uint8


def in_layout(channels_last: Any, port: dict[str, Any]) -> Any:
    return np.ascontiguousarray(channels_last if port["layout"] == "nhwc" else channels_last.transpose(0, 3, 1, 2))


def as_declared(array: Any, port: dict[str, Any]) -> Any:
    """Restores the axes of length one that runtimes add and drop. Any other wrong shape is left for the gate."""
    lengths = [length for length in array.shape if length != 1]
    declared = [length for length in port["shape"] if length != 1]
    pairs = zip(lengths, declared)
    fits = len(lengths) == len(declared) and all(one == other or isinstance(other, str) for one, other in pairs)
    if not fits or array.ndim == len(port["shape"]):
        return array
    return array.reshape([length if length == 1 else lengths.pop(0) for length in port["shape"]])


def to_tensor(array: Any, port: dict[str, Any]) -> Any:
    """The input as the source model takes it: pixels are normalised, and all else is only cast."""
    if is_pixels(array, port):
        recipe = port["pixels"]
        ordered = array[..., ::-1] if recipe["color"] == "bgr" else array
        array = in_layout((ordered - np.float32(recipe["mean"])) * np.float32(recipe["norm"]), port)
    return np.ascontiguousarray(array, port["dtype"])


def as_file_takes(array: Any, port: dict[str, Any]) -> Any:
    """The input as the model's file takes it. RKNN's has every image as NHWC, and may have mean and norm built in."""
    recipe = port["pixels"]
    if is_pixels(array, port):
        if recipe["built_in"]:
            return np.ascontiguousarray(array[..., ::-1] if recipe["color"] == "bgr" else array)
        return to_tensor(array, port)
    if port["source_layout"] == "nchw":
        array = array.transpose(0, 2, 3, 1)
    if recipe and recipe["built_in"]:  # it applies them to whatever it gets
        return np.ascontiguousarray(array / np.float32(recipe["norm"]) + np.float32(recipe["mean"]), np.float32)
    return np.ascontiguousarray(array, port["dtype"])


def with_tail(spec: dict[str, Any], outputs: dict[str, Any]) -> dict[str, Any]:
    """The model's outputs, given those of its file. They are the same unless the model was cut."""
    if not spec.get("tail"):
        return outputs
    from .tail import run_tail

    return run_tail(spec["tail"], outputs)
