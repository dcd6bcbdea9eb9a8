"""The backend for MNN, through its native converter and quantiser."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from paritygate.pipeline._support.errors import ToolError, UserError
from paritygate.pipeline._support.process.child import Child, warm_worker
from paritygate.pipeline._support.process.warm import WarmProcess
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.versions import versions
from paritygate.pipeline.backends.base import (
    Backend,
    Build,
    Calibration,
    LayerInfo,
    Source,
    refuse_options,
    usual_arithmetic,
)
from paritygate.pipeline.backends.int8 import Kernels, Price
from paritygate.pipeline.backends.mnn.faults import FAULTS, SEEN_IN
from paritygate.pipeline.places.base import Processor, Runnable
from paritygate.pipeline.places.session import Session
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.params import Size, Target, Tools
from paritygate.schemas.ports import Interface
from paritygate.schemas.records import LayerKind

if TYPE_CHECKING:
    from paritygate.pipeline._support.arrays import Arrays
    from paritygate.pipeline.backends.adopting import Adoption
    from paritygate.pipeline.backends.mnn.worker import Worker

_RESERVED = ["framework", "modelFile", "MNNModel", "fp16", "weightQuantBits", "keepInputFormat", "saveExternalData"]
# MNN 3.6 writes a recurrent layer as a loop, which is wrong from its second step in fp16 on Arm.
NATIVE_RNN, _RECURRENT = "native_rnn", {"LSTM", "GRU", "RNN"}
QUICK_GELU = "quick_gelu"  # the converter's default; the exact one makes a transformer about 30% slower


class Mnn(Backend):
    name = "mnn"
    runtime_package = "MNN"
    has_dynamic_attention = True
    files = ("model.mnn",)
    precisions = ("fp32", "fp16", "int8", "int8-weights", "int4-weights")
    methods = ("dynamic", "weights", "percentile", "max", "admm", "kl", "ema")
    method_costs: ClassVar = {"kl": 6.0, "ema": 12.0}
    processors = (Processor.CPU, Processor.OPENCL, Processor.VULKAN)
    fixed_threads = 1  # MNN 3.6 picks its convolution algorithm by the count, which would reach figures and int8 scales
    input_format = "NCHW"
    faults, faults_seen_in = FAULTS, SEEN_IN
    own_repairs = ("round_fp16_weights", "recalibrate_scales", NATIVE_RNN, QUICK_GELU)
    shortcuts: ClassVar = {QUICK_GELU: {"Erf", "Gelu"}}

    def tool_versions(self, tools: Tools) -> dict[str, str]:
        return versions("MNN")

    def kernels(self, method: str) -> Kernels | None:
        return Kernels("all", scales_in_fp16=method == "dynamic") if method in self.methods[:2] else None

    def int8_prices(self, method: str) -> Mapping[LayerKind, Price]:
        """MNN 3.6 quantises every patch of a wider convolution as it runs, and has no switch for single layers."""
        if method == "dynamic":
            wide = Price(4, 40)
            return {"product": Price(0.5, 40), "pointwise": Price(0.7, 40), "winograd": wide, "spatial": wide}
        fixed = Price(0.7, 0)
        return (
            {} if method == "weights" else {"product": fixed, "pointwise": fixed, "winograd": fixed, "spatial": fixed}
        )

    def default_methods(self, job: ConvertJob) -> Sequence[str]:
        return self.methods[:2]

    def methods_to_search(self, job: ConvertJob) -> Sequence[str]:
        """MNN's own quantiser may crash or take minutes, so it is tried only if the target already uses it."""
        return self.methods if job.quantize.method in self.methods[2:] else self.methods[:2]

    def runtime_options(self, arithmetic: str) -> dict[str, str | int | bool]:
        return {"precision": "low" if arithmetic == "fp16" else "high", "memory": "normal"}

    def check(self, target: Target, sizes: list[Size]) -> Iterator[str]:
        yield from super().check(target, sizes)
        yield from refuse_options(target, _RESERVED)

    def warm_processes(self, tools: Tools) -> list[WarmProcess]:
        return [warm_worker(f"{__package__}.tools_worker"), *super().warm_processes(tools)]

    def build(
        self, source: Source, job: ConvertJob, precision: str, folder: Path, calibration: Calibration | None = None
    ) -> Build:
        from paritygate.pipeline.backends.mnn import half
        from paritygate.pipeline.backends.mnn.convert import APPROXIMATE_GELU, convert

        build, workspace = Build(runtime_types(source.interface)), source.workspace
        destination, in_float = folder / self.files[0], workspace.scratch / "float.mnn"
        options = job.options
        if job.arithmetic == "fp16" and _RECURRENT.intersection(source.operators) and NATIVE_RNN not in source.skipped:
            options = {"useOriginRNNImpl": True} | options
            build.repairs.append(NATIVE_RNN)
        if QUICK_GELU in source.shortcuts:
            options = {APPROXIMATE_GELU: 1} | options
            build.repairs.append(QUICK_GELU)
        if precision.endswith("-weights"):
            convert(source.file, destination, precision, options, workspace)
            return build
        if calibration and calibration.written and calibration.decisions:
            from paritygate.pipeline.backends.mnn import int8

            int8.write_int8(calibration.written, destination, options, workspace)
            if calibration.method == "dynamic":
                build.interface.runtime_options = int8.OPTIONS
                build.in_int8 = [layer.node for layer in calibration.decisions.layers]
            return build
        if not in_float.exists():  # once per source, however many precisions are made from it
            convert(source.file, in_float, "fp32", options, workspace)
        if calibration:
            from paritygate.pipeline.backends.mnn.native_int8 import quantize, quantized_nodes

            open_float = partial(self.open, [in_float], arithmetic="fp32", workspace=workspace)
            build.repairs += quantize(source, build.interface, in_float, destination, calibration, open_float)
            build.in_int8, build.activation_width = quantized_nodes(source, calibration), 1
        elif precision == "fp16" and half.NAME in source.skipped:
            convert(in_float, destination, precision, job.options, workspace)
        elif precision == "fp16":
            half.round_weights(in_float, rounded := workspace.scratch / "rounded.mnn")
            convert(rounded, destination, precision, job.options, workspace)
            build.repairs.append(half.NAME)
        else:
            shutil.copyfile(in_float, destination)
        return build

    def layers(self, model: Runnable, workspace: Workspace) -> list[LayerInfo]:
        from paritygate.pipeline.backends.mnn.formats import Net

        computed, found = {port.runtime_name for port in model.interface.inputs}, []
        for one in Net(model.files[0].read_bytes()).operators():
            if one.outputs and (inputs := tuple(name for name in one.inputs if name in computed)):
                computed.update(one.outputs)
                found.append(LayerInfo(one.outputs[0], one.type, inputs, one.outputs[0], one.weights, one.is_product))
        return found

    def only_layers(
        self, model: Runnable, layers: Sequence[LayerInfo], tensors: "Arrays", workspace: Workspace
    ) -> Runnable:
        """MNN loads the layers between the named tensors, so consecutive layers feed each other."""
        made = [layer.output for layer in layers]
        given = dict.fromkeys(name for layer in layers for name in layer.inputs if name not in made)
        inputs = [self.tensor_port(name, tensors[name].dtype.name) for name in given]
        return replace(model, interface=Interface(inputs=inputs, outputs=list(map(self.tensor_port, made))))

    def adopt(self, adoption: "Adoption", precision: str) -> Callable[[], Session]:
        from paritygate.pipeline.backends.adopting import in_natural_order, require_shapes

        child: Child[Worker] = Child("MNN", self.worker, adoption.workspace)
        with child:
            try:
                shapes, outputs = child.remote.ports(str(adoption.file.absolute()))
            except ToolError:
                raise UserError(f"{adoption.file} is not a whole MNN model. Convert or copy it again.") from None
        probing = runtime_types(adoption.probing(in_natural_order(shapes), in_natural_order(outputs)))
        require_shapes(probing, shapes)
        arithmetic = usual_arithmetic(precision)
        with self.open([adoption.file], probing, arithmetic, adoption.workspace) as session:
            interface = adoption.paired(probing, session.run(adoption.sample))
        return lambda: self.open([adoption.file], interface, arithmetic, adoption.workspace)


def runtime_types(interface: Interface) -> Interface:
    """The ports with int32 in the place of int64 and bool, which MNN lacks."""
    result = interface.model_copy(deep=True)
    for port in result.inputs + result.outputs:
        port.dtype = "int32" if port.dtype in ("int64", "bool") else port.dtype
    return result


BACKEND = Mnn()
