"""The backend for ncnn, with pnnx as its converter."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.versions import versions
from paritygate.pipeline.backends.base import (
    LOWERED,
    Backend,
    Build,
    Calibration,
    LayerError,
    Source,
    refuse_options,
    usual_arithmetic,
)
from paritygate.pipeline.backends.int8 import Kernels
from paritygate.pipeline.devices.base import Device, Runnable
from paritygate.pipeline.devices.session import Session
from paritygate.pipeline.passes.registry import LOWERINGS
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.params import Size, Target, Tools
from paritygate.schemas.ports import Interface

if TYPE_CHECKING:
    from paritygate.pipeline._support.arrays import Arrays
    from paritygate.pipeline.backends.adopting import Adoption
    from paritygate.pipeline.backends.ncnn.formats import Layer

_WITHOUT_PNNX = (*LOWERINGS, "nan_guard", "modulo")  # the other repairs are for pnnx's faults


class Ncnn(Backend):
    name = "ncnn"
    runtime_package = "ncnn"
    files = ("model.param", "model.bin")
    precisions = ("fp32", "fp16", "int8")
    routes = ("simplified", "onnx", "torchscript", LOWERED)
    methods = ("max", "dynamic", "percentile", "kl")
    devices = ("cpu", "arm64", "ssh", "vulkan")
    reads_decisions = True
    computes_in_fp16_unasked = has_layer_switch = True
    own_repairs = ("round_fp16_weights", "whole_token_ids", "fp32_layers")

    def tool_versions(self, tools: Tools) -> dict[str, str]:
        return versions("pnnx", "ncnn")

    def needs_repair(self, name: str, route: str) -> bool:
        return name in _WITHOUT_PNNX if route == LOWERED else super().needs_repair(name, route)

    def kernels(self, method: str) -> Kernels:
        # In ncnn 20261020 a grouped int8 convolution gives noise on x86 where a group has 8 or 16 channels.
        return Kernels("pointwise" if method == "dynamic" else "products", zero_points=False, groups=False)

    def default_methods(self, job: ConvertJob) -> Sequence[str]:
        return self.methods[:2]

    def runtime_options(self, arithmetic: str) -> dict[str, str | int | bool]:
        halves = dict.fromkeys(["use_fp16_packed", "use_fp16_storage", "use_fp16_arithmetic"], arithmetic == "fp16")
        return {**halves, "use_bf16_packed": False, "use_bf16_storage": False}

    def check(self, target: Target, sizes: list[Size]) -> Iterator[str]:
        yield from super().check(target, sizes)
        yield from refuse_options(target, ["fp16", "inputshape", "inputshape2", "ncnnparam", "ncnnbin", "ncnnpy"])

    def build(
        self, source: Source, job: ConvertJob, precision: str, folder: Path, calibration: Calibration | None = None
    ) -> Build:
        from paritygate.pipeline.backends.ncnn import formats, fp32_layers, half, pnnx

        rounds, exact = precision != "fp32" and half.NAME not in source.skipped, set[str]()
        if source.route == LOWERED:
            from paritygate.pipeline.backends.ncnn.writer.graph import write

            layers, interface, exact = write(source.file, source.interface)
        elif precision == "fp16" and not rounds:
            layers, interface = pnnx.convert(
                replace(source, workspace=source.workspace.inside("half")), job.options, True
            )
        else:
            layers, interface = pnnx.convert(source, job.options)
        build = Build(interface)
        if calibration:
            layers = self._in_int8(layers, interface, calibration, source.workspace)
        if precision != "fp32" and job.arithmetic == "fp16":
            unfit = fp32_layers.with_unfit_constants(layers) | set(source.in_fp32) | exact
            unfit |= {one.name for one in layers if one.name.partition("#")[0] in unfit}
            wanted = {fp32_layers.IDS_NAME: fp32_layers.id_carriers(layers, interface), fp32_layers.NAME: unfit}
            made = {name: kept for name, kept in wanted.items() if kept and name not in source.skipped}
            build.repairs += made
            build.kept_in_fp32 = [one.name for one in layers if any(one.name in kept for kept in made.values())]
            layers = fp32_layers.keep_in_fp32(layers, set(build.kept_in_fp32))
        if rounds:
            half.round_weights(layers)
            build.repairs.append(half.NAME)
        formats.write_model(layers, *self.model_files(folder))
        return build

    def _in_int8(
        self, layers: "list[Layer]", interface: Interface, calibration: Calibration, workspace: Workspace
    ) -> "list[Layer]":
        from paritygate.pipeline.backends.ncnn import formats, int8

        formats.write_model(
            layers, *(files := [workspace.scratch / "float.param", workspace.scratch / "float.weights"])
        )
        with self.open(files, interface, "fp32", workspace) as session:
            shapes = session.child.call("shapes", calibration.samples[0])
        assert calibration.decisions
        return int8.write_int8(layers, calibration.decisions, shapes)

    def open_screen(self, source: Source, files: Sequence[Path], interface: Interface, workspace: Workspace) -> Session:
        model = self.runnable(files, interface, self.runtime("fp32", None, versions(self.runtime_package), interface))
        return self.gate_device.open(replace(model, worker=f"{__package__}.screen_worker"), workspace)

    def layer_errors(self, model: Runnable, sample: "Arrays", device: Device, workspace: Workspace) -> list[LayerError]:
        from paritygate.pipeline.backends.ncnn.layer_errors import layer_errors

        open_here = partial(self.open, model.files, arithmetic="fp32", workspace=workspace)
        return layer_errors(model, sample, open_here, device, workspace)

    def adopt(self, adoption: "Adoption", precision: str) -> Callable[[], Session]:
        from paritygate.pipeline.backends.ncnn.adopt import adopt

        return adopt(adoption, partial(self.open, arithmetic=usual_arithmetic(precision), workspace=adoption.workspace))


BACKEND = Ncnn()
