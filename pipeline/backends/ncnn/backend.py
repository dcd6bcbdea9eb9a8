"""The backend for ncnn, with pnnx as its converter."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.versions import versions
from paritygate.pipeline.backends.base import (
    LOWERED,
    Backend,
    Build,
    Calibration,
    LayerInfo,
    Source,
    refuse_options,
    usual_arithmetic,
)
from paritygate.pipeline.backends.int8 import Kernels, Price
from paritygate.pipeline.backends.ncnn.faults import FAULTS, SEEN_IN
from paritygate.pipeline.passes.registry import LOWERINGS
from paritygate.pipeline.places.base import Processor, Runnable
from paritygate.pipeline.places.session import Session
from paritygate.schemas.bundle import Runtime
from paritygate.schemas.cost import RepairCost
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.params import Size, Target, Tools
from paritygate.schemas.ports import Interface
from paritygate.schemas.records import LayerKind

if TYPE_CHECKING:
    from paritygate.pipeline._support.arrays import Arrays
    from paritygate.pipeline.backends.adopting import Adoption
    from paritygate.pipeline.backends.ncnn.formats import Layer
    from paritygate.pipeline.backends.ncnn.screen_worker import Worker as ScreenWorker
    from paritygate.pipeline.backends.ncnn.worker import Worker
    from paritygate.pipeline.cpp.cmake import Toolchain

_WITHOUT_PNNX = (*LOWERINGS, "nan_guard", "modulo", "sequence_lengths")  # the other repairs are for pnnx's faults
_WITH_A_FUNCTION = ("BinaryOp", "UnaryOp", "Reduction", "Pooling")  # their setting 0 says which
_PRODUCTS = ("MatMul", "Gemm", "Einsum", "SDPA")


class Ncnn(Backend):
    name = "ncnn"
    runtime_package = "ncnn"
    files = ("model.param", "model.bin")
    precisions = ("fp32", "fp16", "int8")
    routes = ("simplified", "onnx", "torchscript", LOWERED)
    methods = ("max", "dynamic", "percentile", "kl")
    processors = (Processor.CPU, Processor.VULKAN)
    reads_decisions = True
    has_layer_switch = True
    faults, faults_seen_in = FAULTS, SEEN_IN
    own_repairs = ("round_fp16_weights", "whole_token_ids", "fp32_layers", "grid_planes")

    def tool_versions(self, tools: Tools) -> dict[str, str]:
        return versions("pnnx", "ncnn")

    def passes_for(self, route: str) -> list[str]:
        return [name for name in super().passes_for(route) if route != LOWERED or name in _WITHOUT_PNNX]

    def kernels(self, method: str) -> Kernels:
        # In ncnn 20261020 a grouped int8 convolution gives noise on x86 where a group has 8 or 16 channels.
        return Kernels("pointwise" if method == "dynamic" else "products", zero_points=False, groups=False)

    def int8_prices(self, method: str) -> Mapping[LayerKind, Price]:
        fixed, found_as_it_runs = Price(0.4, 20), Price(0.5, 60)
        pointwise = found_as_it_runs if method == "dynamic" else fixed
        return {"product": found_as_it_runs, "pointwise": pointwise, "winograd": fixed, "spatial": fixed}

    def default_methods(self, job: ConvertJob) -> Sequence[str]:
        return self.methods[:2]

    def runtime_options(self, arithmetic: str) -> dict[str, str | int | bool]:
        halves = dict.fromkeys(["use_fp16_packed", "use_fp16_storage", "use_fp16_arithmetic"], arithmetic == "fp16")
        return {**halves, "use_bf16_packed": False, "use_bf16_storage": False}

    def cpp_library(
        self, files: Sequence[Path], runtime: Runtime, toolchain: "Toolchain", workspace: Workspace
    ) -> list[str]:
        """Unless the user has one, it builds the library."""
        from paritygate.pipeline.backends.ncnn.formats import read_param
        from paritygate.pipeline.backends.ncnn.library import built_library

        layers = (layer.type for layer in read_param(files[0]))
        folder = self.stated_sdk(workspace.tools) or built_library(runtime.version, layers, toolchain, workspace)
        return [f"-D{self.cmake_variable}={folder}"]

    @property
    def cmake_variable(self) -> str:
        return "CMAKE_PREFIX_PATH"

    def check(self, target: Target, sizes: list[Size]) -> Iterator[str]:
        yield from super().check(target, sizes)
        yield from refuse_options(target, ["fp16", "inputshape", "inputshape2", "ncnnparam", "ncnnbin", "ncnnpy"])

    def build(
        self, source: Source, job: ConvertJob, precision: str, folder: Path, calibration: Calibration | None = None
    ) -> Build:
        import numpy as np

        from paritygate.pipeline.backends.ncnn import formats, fp32_layers, grids, half, pnnx
        from paritygate.pipeline.data.ports import sized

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
        if grids.have_pairs(layers) and grids.NAME not in source.skipped:
            zeros = {port.name: np.zeros(sized(port.shape, source.sizes[0]), port.dtype) for port in interface.inputs}
            layers = grids.in_planes(layers, self._shapes(layers, interface, zeros, source.workspace))
            build.repairs.append(grids.NAME)
        if calibration:
            from paritygate.pipeline.backends.ncnn.int8 import write_int8

            assert calibration.decisions
            shapes = self._shapes(layers, interface, calibration.samples[0], source.workspace)
            layers, build.in_int8 = write_int8(layers, calibration.decisions, shapes)
        if precision != "fp32" and job.arithmetic == "fp16":
            unfit = fp32_layers.with_unfit_constants(layers) | set(source.in_fp32) | exact
            unfit |= {one.name for one in layers if one.name.partition("#")[0] in unfit}
            wanted = {fp32_layers.IDS_NAME: fp32_layers.id_carriers(layers, interface), fp32_layers.NAME: unfit}
            made = {name: kept for name, kept in wanted.items() if kept and name not in source.skipped}
            build.repairs += made
            build.kept_in_fp32 = [one.name for one in layers if any(one.name in kept for kept in made.values())]
            count, layers = len(layers), fp32_layers.keep_in_fp32(layers, set(build.kept_in_fp32))
            if fp32_layers.NAME in made:
                added = {"operators": len(layers) - count, "weight_bytes": half.bytes_not_saved(layers)}
                build.repair_costs.append(RepairCost(name=fp32_layers.NAME, **added))
        if rounds:
            half.round_weights(layers)
            build.repairs.append(half.NAME)
        formats.write_model(layers, *self.model_files(folder))
        return build

    def _shapes(
        self, layers: "list[Layer]", interface: Interface, sample: "Arrays", workspace: Workspace
    ) -> dict[str, tuple[int, ...]]:
        """Each blob's shape on that sample, without the batch."""
        from paritygate.pipeline.backends.ncnn.formats import write_model

        write_model(layers, *(files := [workspace.scratch / "float.param", workspace.scratch / "float.weights"]))
        session: Session[Worker] = self.open(files, interface, "fp32", workspace)
        with session:
            return session.remote.shapes(sample)

    def open_screen(
        self, source: Source, files: Sequence[Path], interface: Interface, workspace: Workspace
    ) -> "Session[ScreenWorker]":
        model = self.runnable(files, interface, self.runtime("fp32", None, versions(self.runtime_package), interface))
        return self.host.open(replace(model, worker=f"{__package__}.screen_worker"), workspace)

    def layers(self, model: Runnable, workspace: Workspace) -> list[LayerInfo]:
        return [
            LayerInfo(
                one.name,
                f"{one.type}.{one.settings.get('0') if one.type in _WITH_A_FUNCTION else ''}",
                tuple(one.inputs),
                one.outputs[0],
                0 if one.type == "Embed" else sum(weight.values.size for weight in one.weights),
                one.type in _PRODUCTS,
            )
            for one in self._read(model, workspace)
            if one.inputs
        ]

    def only_layers(
        self, model: Runnable, layers: Sequence[LayerInfo], tensors: "Arrays", workspace: Workspace
    ) -> Runnable:
        """Every layer gets inputs of its own, so that no error is handed on."""
        from paritygate.pipeline.backends.ncnn.formats import Layer, write_model

        names, given = {one.name for one in layers}, {blob: f"{blob}_given" for one in layers for blob in one.inputs}
        chosen = [one for one in self._read(model, workspace) if one.name in names]
        apart = [replace(one, inputs=[given[blob] for blob in one.inputs]) for one in chosen]
        files = self.model_files(workspace.inside("layers").scratch)
        write_model([Layer("Input", name, [], [name], {}) for name in given.values()] + apart, *files)
        inputs = [self.tensor_port(blob).model_copy(update={"runtime_name": name}) for blob, name in given.items()]
        outputs = [self.tensor_port(one.output) for one in layers]
        return replace(model, files=files, interface=Interface(inputs=inputs, outputs=outputs))

    def _read(self, model: Runnable, workspace: Workspace) -> "list[Layer]":
        from paritygate.pipeline.backends.ncnn.formats import read_param, read_weights

        param, weights = model.files
        child: Child[Worker] = Child("ncnn", self.worker, workspace)
        with child:
            read_weights(weights, layers := read_param(param), child.remote.weight_layout(param.absolute()))
        return layers

    def adopt(self, adoption: "Adoption", precision: str) -> Callable[[], Session]:
        from paritygate.pipeline.backends.ncnn.adopt import adopt

        return adopt(adoption, partial(self.open, arithmetic=usual_arithmetic(precision), workspace=adoption.workspace))


BACKEND = Ncnn()
