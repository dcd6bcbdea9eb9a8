"""Runs a model with ncnn."""

from __future__ import annotations

from typing import Any

import ncnn
import numpy as np

from .tensors import as_declared, in_layout, is_pixels, with_tail


class Model:
    def __init__(self, spec: dict[str, Any], device: str = "cpu", threads: int = 0) -> None:
        self.spec, self.net, self.version = spec, ncnn.Net(), ncnn.__version__
        self.options = {**spec["runtime"]["options"], "use_vulkan_compute": device == "vulkan"}
        for name, value in self.options.items():  # they take effect only if set before loading
            setattr(self.net.opt, name, value)
        if threads:
            self.net.opt.num_threads = threads
        if device == "vulkan" and not ncnn.get_gpu_count():
            raise ConnectionError("there is no Vulkan device. Install a driver, such as mesa-vulkan-drivers")
        param, weights = spec["files"]
        if self.net.load_param(param) or self.net.load_model(weights):
            raise RuntimeError("the model does not load")
        if device == "vulkan" and not self.net.opt.use_vulkan_compute:
            raise RuntimeError("it fell back from Vulkan to the CPU")
        self.options = {name: getattr(self.net.opt, name) for name in self.options}

    def extractor(self, inputs: dict[str, Any]) -> Any:
        extractor = self.net.create_extractor()  # it caches its results, so each sample needs a new one
        for port in self.spec["inputs"]:
            array = inputs[port["name"]]
            if is_pixels(array, port):
                array = in_layout(np.stack([normalize(image, port["pixels"]) for image in array]), port)
            array = np.ascontiguousarray(array, port["dtype"])  # a Mat ignores strides, and does not own its array
            array = array.reshape(-1, *array.shape[-3:]) if has_merged_axes(port) else array
            if extractor.input(port["runtime_name"], ncnn.Mat(array, batch_index=port["batch_index"]).clone()):
                raise RuntimeError(f"the model has no input {port['runtime_name']}")
        return extractor

    def outputs(self, extractor: Any) -> dict[str, Any]:
        outputs = {}
        for port in self.spec["outputs"]:
            failed, mat = extractor.extract(port["runtime_name"])
            if failed or mat.empty():
                raise RuntimeError(f"output {port['runtime_name']} cannot be computed")
            array = np.array(mat.numpy(batch_index=port["batch_index"]))
            shape = port["shape"]
            is_merged = has_merged_axes(port) and array.shape == (np.prod(shape[:-3]), *shape[-3:])
            outputs[port["name"]] = array.reshape(shape) if is_merged else as_declared(array, port)
        return with_tail(self.spec, outputs)

    def run(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return self.outputs(self.extractor(inputs))


def has_merged_axes(port: dict[str, Any]) -> bool:
    """Whether the leading axes are merged into one: a Mat has four axes, and this port has more and no batch."""
    shape = port["shape"]
    return port["batch_index"] == 233 and len(shape) > 4 and all(isinstance(length, int) for length in shape)


def normalize(image: Any, recipe: dict[str, Any]) -> Any:
    """The two calls that an application makes on RGB pixels."""
    conversion = {"rgb": "PIXEL_RGB", "bgr": "PIXEL_RGB2BGR", "gray": "PIXEL_GRAY"}[recipe["color"]]
    image = np.ascontiguousarray(image)
    mat = ncnn.Mat.from_pixels(image, getattr(ncnn.Mat.PixelType, conversion), image.shape[1], image.shape[0])
    mat.substract_mean_normalize(recipe["mean"], recipe["norm"])
    return np.array(mat).reshape(-1, *image.shape[:2]).transpose(1, 2, 0)
