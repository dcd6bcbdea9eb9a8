"""The backend for ncnn, with pnnx as its converter."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from paritygate.pipeline._support.versions import versions
from paritygate.pipeline.backends.base import Backend, Build, Calibration, Source, refuse_options
from paritygate.pipeline.devices.session import Session
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.params import Size, Target, Tools

if TYPE_CHECKING:
    from paritygate.pipeline.backends.adopting import Adoption


class Ncnn(Backend):
    name = "ncnn"
    runtime_package = "ncnn"
    files = ("model.param", "model.bin")
    precisions = ("fp32", "fp16", "int8")
    routes = ("simplified", "onnx", "torchscript")
    methods = ("percentile", "kl", "max")
    devices = ("cpu", "vulkan")
    quantizes_every_tensor = False
    own_repairs = ("round_fp16_weights",)

    def tool_versions(self, tools: Tools) -> dict[str, str]:
        return versions("pnnx", "ncnn")

    def check(self, target: Target, sizes: list[Size]) -> Iterator[str]:
        yield from super().check(target, sizes)
        yield from refuse_options(target, ["fp16", "inputshape", "inputshape2", "ncnnparam", "ncnnbin", "ncnnpy"])

    def build(
        self, source: Source, job: ConvertJob, precision: str, folder: Path, calibration: Calibration | None = None
    ) -> Build:
        from paritygate.pipeline.backends.ncnn import formats, half, int8, pnnx

        rounds = precision != "fp32" and half.NAME not in source.skipped
        if precision == "fp16" and not rounds:
            layers, interface = pnnx.convert(
                replace(source, workspace=source.workspace.inside("half")), job.options, True
            )
        else:
            layers, interface = pnnx.convert(source, job.options)
        build = Build(interface)
        if calibration:
            open_float = partial(self.open, interface=interface, precision="fp32")
            build.warnings += int8.quantize(
                layers, source, calibration, partial(open_float, workspace=source.workspace)
            )
        if rounds:
            half.round_weights(layers)
            build.repairs.append(half.NAME)
        formats.write_model(layers, *self.model_files(folder))
        return build

    def adopt(self, adoption: "Adoption", precision: str) -> Callable[[], Session]:
        from paritygate.pipeline.backends.ncnn.adopt import adopt

        return adopt(adoption, lambda files, interface: self.open(files, interface, precision, adoption.workspace))


BACKEND = Ncnn()
