"""Runs MNN, in a child process."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import MNN
import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline.backends.clipping import BINS, Statistics, histogram
from paritygate.pipeline.places.blobs import Blob, RunnerWorker
from paritygate.pipeline.runtime.mnn_runner import Model
from paritygate.pipeline.runtime.tensors import with_tail

_TYPES = {"float32": MNN.Halide_Type_Float, "int32": MNN.Halide_Type_Int, "uint8": MNN.Halide_Type_Uint8}


class Worker(RunnerWorker):
    def __init__(self) -> None:
        self._peaks = defaultdict[str, float](float)
        self._histograms = defaultdict[str, Array](lambda: np.zeros(BINS, np.int64))

    def load(self, spec: dict[str, Any], device: str, threads: int) -> dict[str, Any]:
        self.model = Model(spec, device, threads)
        return self.model.options

    def ports(self, path: str) -> tuple[dict[str, list[int]], list[str]]:
        interpreter = MNN.Interpreter(path)
        session = interpreter.createSession()
        shapes = {name: list(tensor.getShape()) for name, tensor in interpreter.getSessionInputAll(session).items()}
        return shapes, list(interpreter.getSessionOutputAll(session))

    def scale(self, pixels: Array, width: int, height: int) -> Array:
        """Resizes pixels with ImageProcess, and the matrix that MNN's own examples set."""
        old_height, old_width, channels = pixels.shape
        form = MNN.CV_ImageFormat_RGB if channels == 3 else MNN.CV_ImageFormat_GRAY
        process = MNN.CVImageProcess({"sourceFormat": form, "destFormat": form, "filterType": MNN.CV_Filter_BILINEAL})
        matrix = MNN.CVMatrix()
        matrix.setScale((old_width - 1) / max(width - 1, 1), (old_height - 1) / max(height - 1, 1))
        process.setMatrix(matrix)
        shape = (1, height, width, channels)
        tensor = MNN.Tensor(shape, MNN.Halide_Type_Float, np.zeros(shape, "f"), MNN.Tensor_DimensionType_Tensorflow)
        contiguous = np.ascontiguousarray(pixels)  # by address: the binding takes an array only if it needs no resizing
        process.convert(contiguous.ctypes.data, old_width, old_height, 0, tensor)
        return np.array(tensor.getNumpyData()).reshape(shape[1:]).round().astype(np.uint8)

    def find_peaks(self, inputs: Arrays, names: list[str]) -> None:
        for name, values in self.tensors(inputs, names):
            self._peaks[name] = max(self._peaks[name], float(np.abs(values).max(initial=0)))

    def count_magnitudes(self, inputs: Arrays, names: list[str]) -> None:
        for name, values in self.tensors(inputs, names):
            self._histograms[name] += histogram(values, self._peaks[name])

    def statistics(self) -> Statistics:
        return {name: (self._histograms[name], peak) for name, peak in self._peaks.items()}

    def tensors(self, inputs: Arrays, names: list[str]) -> Iterator[tuple[str, Array]]:
        """Each input and output by name. The model was loaded with the wanted tensors as its outputs."""
        fed = (port["runtime_name"] for port in self.model.spec["inputs"])
        yield from zip(fed, self.model.tensors(inputs), strict=True)
        yield from self.run(inputs).items()

    def trace(self, inputs: Arrays) -> tuple[list[Blob], Arrays]:
        """Every intermediate, and the outputs. It uses the older Session interface, which alone has callbacks."""
        spec = self.model.spec
        interpreter = MNN.Interpreter(spec["files"][0])
        session = interpreter.createSession(self.model.config)
        arrays = dict(zip((port["runtime_name"] for port in spec["inputs"]), self.model.tensors(inputs), strict=True))
        for name, array in arrays.items():
            interpreter.resizeTensor(interpreter.getSessionInput(session, name), array.shape)
        interpreter.resizeSession(session)
        for name, array in arrays.items():
            interpreter.getSessionInput(session, name).copyFrom(_host_tensor(array))
        blobs = [Blob(name, name, "Input", array) for name, array in arrays.items()]

        def after(tensors: list[Any], info: Any) -> bool:
            name = info.getName().removesuffix("__matmul_converted")  # what is left is the ONNX tensor's name
            blobs.extend(Blob(name, info.getName(), info.getType(), _read(tensor)) for tensor in tensors)
            return True

        interpreter.runSessionWithCallBackInfo(session, lambda *_: True, after)
        outputs = {
            port["name"]: _read(interpreter.getSessionOutput(session, port["runtime_name"])) for port in spec["outputs"]
        }
        return blobs, with_tail(spec, outputs)


def _host_tensor(array: Array) -> Any:
    return MNN.Tensor(array.shape, _TYPES[array.dtype.name], array, MNN.Tensor_DimensionType_Caffe)


def _read(tensor: Any) -> Array:
    shape = tensor.getShape()
    is_integer = tensor.getDataType() == MNN.Halide_Type_Int
    host = _host_tensor(np.zeros(shape or (1,), np.int32 if is_integer else np.float32))
    tensor.copyToHostTensor(host)
    return np.array(host.getNumpyData()).reshape(shape)
