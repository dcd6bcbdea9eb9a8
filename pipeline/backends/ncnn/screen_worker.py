"""The screen on ncnn itself, in a child process: it rounds each blob that an Arm CPU would store in fp16.

So it knows pnnx's fusions, the int8 layers and those kept in fp32. Sums inside a layer stay in fp32.
"""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import ncnn
import numpy as np

from paritygate.pipeline._support.arrays import FP16_CROWDED, FP16_SMALLEST_NORMAL, WINOGRAD_GROWTH, Arrays, finite_peak
from paritygate.pipeline.backends.ncnn import fp32_layers, worker
from paritygate.pipeline.backends.ncnn.formats import Layer, read_param, read_weights
from paritygate.schemas.ports import Interface

HEADROOM = 2  # once a model needs any layer in fp32, those within this of fp16's ends join it


class Worker(worker.Worker):
    def load(self, spec: dict[str, Any], device: str, threads: int) -> dict[str, Any]:
        super().load(spec, device, threads)
        self._casting = ncnn.Option()
        self._casting.num_threads = 1  # a row is one piece of work, and other threads would only wait
        self._layers = read_param(Path(spec["files"][0]))
        self._users = {blob: layer for layer in self._layers for blob in layer.inputs}
        ports = Interface.model_validate({key: spec[key] for key in ("inputs", "outputs")})
        carriers = fp32_layers.id_carriers(self._layers, ports)
        self._ids = {port.runtime_name for port in ports.inputs if port.dtype == "int32"}
        self._ids |= {blob for layer in self._layers if layer.name in carriers for blob in layer.outputs}
        self._is_crowded, self._at_risk = False, set[str]()
        self._fast = {layer.name for layer in self._layers if _may_use_winograd(layer)}
        self.keep_in_fp32([layer.name for layer in self._layers if fp32_layers.is_kept(layer)])
        return {}

    def keep_in_fp32(self, names: Collection[str]) -> None:
        """From now on, `run` takes these layers to be in fp32, and all others that can be in fp16."""
        others = [one for one in self._layers if one.name not in names]
        self._half = {one.name for one in others if one.type not in fp32_layers.ALWAYS_FP32}
        self._rounded = {blob for one in others if one.name in self._half for blob in [*one.inputs, *one.outputs]}
        # An Embed computes in fp32, but its table is stored in fp16, which the float build does not show.
        self._rounded |= {blob for one in others if one.type == "Embed" for blob in one.outputs}

    def run(self, inputs: Arrays) -> Arrays:
        extractor = self.model.extractor(inputs)
        for layer in self._layers:
            for blob in layer.outputs:
                failed, mat = extractor.extract(blob)
                if failed or mat.empty():
                    continue
                values = mat.numpy(batch_index=0)
                # Read as floats, token ids would seem about to underflow, and their table would stay in fp32.
                peak = 0 if blob in self._ids else finite_peak(values)
                for side in layer.name, self._users.get(blob, layer).name:
                    inside = peak * (WINOGRAD_GROWTH if side in self._fast else 1)
                    self._is_crowded |= side in self._half and inside > FP16_CROWDED
                    if inside > FP16_CROWDED / HEADROOM or 0 < peak < FP16_SMALLEST_NORMAL * HEADROOM:
                        self._at_risk.add(side)
                if blob in self._rounded:
                    extractor.input(blob, self._in_fp16(values))
        return self.model.outputs(extractor)

    def _in_fp16(self, values: Any) -> Any:
        """With ncnn's own cast, which is ten times as fast as numpy's."""
        flat = ncnn.Mat(row := np.ascontiguousarray(values).ravel())
        half = ncnn.cast_float32_to_float16(flat, self._casting)
        whole = ncnn.cast_float16_to_float32(half, self._casting)
        row[:] = np.asarray(whole)
        return ncnn.Mat(row.reshape(values.shape), batch_index=0).clone()

    def is_crowded(self) -> bool:
        return self._is_crowded

    def layers(self) -> list[tuple[str, bool]]:
        """Each layer's name, and whether it has weights."""
        param, weights = map(Path, self.model.spec["files"])
        read_weights(weights, layers := read_param(param), self.weight_layout(param))
        self._at_risk |= fp32_layers.with_faint_weights(layers)
        return [(layer.name, bool(layer.weights)) for layer in layers if layer.type != "Input"]

    def at_risk(self) -> set[str]:
        """The layers on either side of each blob that has come near an end of fp16's range, or with faint weights."""
        return self._at_risk


def _may_use_winograd(layer: Layer) -> bool:
    outputs, width, stride, weights = (
        (int(layer.settings.get(key, 1)) for key in "0136") if layer.type == "Convolution" else (1, 1, 1, 1)
    )
    return "8" not in layer.settings and (width, stride) == (3, 1) and weights >= 8 * 9 * outputs
