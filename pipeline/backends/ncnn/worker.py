"""Runs ncnn, in a child process."""

import math
from pathlib import Path
from typing import Any

import ncnn
import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline.backends.ncnn.formats import read_param
from paritygate.pipeline.places.blobs import Blob, RunnerWorker
from paritygate.pipeline.runtime.ncnn_runner import Model


class _WeightCounter(ncnn.ModelBin):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.requests: list[tuple[int, bool]] = []

    def load(self, *arguments: int) -> Any:
        *shape, kind = arguments
        self.requests.append((math.prod(shape), kind == 0))
        mat = ncnn.Mat(tuple(shape))
        mat.fill(1.0)
        return mat


class Worker(RunnerWorker):
    def load(self, spec: dict[str, Any], device: str, threads: int) -> dict[str, Any]:
        self.model = Model(spec, device, threads)
        return self.model.options

    def scale(self, pixels: Array, width: int, height: int) -> Array:
        old_height, old_width, channels = pixels.shape
        form = ncnn.Mat.PixelType.PIXEL_RGB if channels == 3 else ncnn.Mat.PixelType.PIXEL_GRAY
        mat = ncnn.Mat.from_pixels_resize(np.ascontiguousarray(pixels), form, old_width, old_height, width, height)
        return np.array(mat).reshape(channels, height, width).transpose(1, 2, 0).astype(np.uint8)

    def unknown_types(self, types: list[str]) -> list[str]:
        """The layer types that this ncnn cannot make. Some, such as ArgMax, are left out of its build."""
        return [kind for kind in types if ncnn.create_layer(kind) is None]

    def weight_layout(self, param: Path) -> list[list[tuple[int, bool]]]:
        """For each layer, its weights' lengths and whether they are tagged, as ncnn's own layers ask for them."""
        net, layout = ncnn.Net(), []
        net.opt.use_vulkan_compute = False
        if net.load_param(str(param)):
            raise RuntimeError("the model does not load")
        for layer in net.layers():
            counter = _WeightCounter()
            layer.load_model(counter)
            layout.append(counter.requests)
        return layout

    def shapes(self, inputs: Arrays) -> dict[str, tuple[int, ...]]:
        """Each blob's shape on that sample, without the batch."""
        extractor = self.model.extractor(inputs)
        extractor.set_light_mode(False)
        names = (name for layer in read_param(Path(self.model.spec["files"][0])) for name in layer.outputs)
        mats = ((name, extractor.extract(name)[1]) for name in names)
        return {name: mat.numpy(batch_index=0).shape[1:] for name, mat in mats if not mat.empty()}

    def trace(self, inputs: Arrays) -> tuple[list[Blob], Arrays]:
        extractor = self.model.extractor(inputs)
        extractor.set_light_mode(False)
        blobs = []
        for layer in read_param(Path(self.model.spec["files"][0])):
            for name in layer.outputs:
                failed, mat = extractor.extract(name)
                if not failed and not mat.empty():
                    value = np.array(mat.numpy(batch_index=0 if mat.n > 1 else 233))
                    blobs.append(Blob(name, layer.name, layer.type, value, tuple(layer.inputs)))
        return blobs, self.model.outputs(extractor)
