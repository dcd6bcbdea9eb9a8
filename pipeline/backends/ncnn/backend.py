"""ncnn, through pnnx."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from paritygate.pipeline.backends.base import Backend, Build, Calibration, Source, refuse_options
from paritygate.pipeline.settings.code import versions
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.params import Target, Tools

if TYPE_CHECKING:
    from paritygate.pipeline.backends.adopting import Adoption
    from paritygate.pipeline.backends.session import Session


class Ncnn(Backend):
    name = "ncnn"
    runtime_package = "ncnn"
    files = ("model.param", "model.bin")
    precisions = ("fp32", "fp16", "int8")
    routes = ("simplified", "onnx", "torchscript")
    methods = ("percentile", "kl", "max")
    devices = ("vulkan",)
    quantizes_every_tensor = False
    repairs = (
        "nan_guard",
        "computed_lookups",
        "float_masks",
        "cumulative_sum",
        "arg_max",
        "slice_assignment",
        "strided_slice",
        "listed_indices",
        "last_state",
        "wide_layer_norm",
        "many_axes",
        "flat_batch_norm",
        "group_norm",
        "line_resize",
        "l2_norm",
        "small_tables",
        "integer_power",
        "ceil_mode_pooling",
        "modulo",
        "single_axis_reduction",
        "twin_outputs",
        "constant_outputs",
    )

    def tool_versions(self, tools: Tools) -> dict[str, str]:
        return versions("pnnx", "ncnn")

    def check(self, target: Target) -> Iterator[str]:
        yield from super().check(target)
        yield from refuse_options(target, ["fp16", "inputshape", "inputshape2", "ncnnparam", "ncnnbin", "ncnnpy"])

    def build(
        self, source: Source, job: ConvertJob, precision: str, folder: Path, calibration: Calibration | None = None
    ) -> Build:
        from paritygate.pipeline.backends.ncnn import formats, half, int8, pnnx

        layers, interface = pnnx.convert(source, job.options)
        build = Build(interface)
        if calibration:
            open_float = partial(self.open, interface=interface, precision="fp32", device="cpu")
            build.warnings += int8.quantize(
                layers, source, calibration, partial(open_float, workspace=source.workspace)
            )
        if precision != "fp32":
            half.round_weights(layers)
            build.repairs.append(half.NAME)
        formats.write_model(layers, *self.model_files(folder))
        return build

    def adopt(self, adoption: "Adoption", precision: str) -> Callable[[], "Session"]:
        from paritygate.pipeline.backends.ncnn.adopt import adopt

        return adopt(
            adoption, lambda files, interface: self.open(files, interface, precision, "cpu", adoption.workspace)
        )


BACKEND = Ncnn()
