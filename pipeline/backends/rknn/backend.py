"""Rockchip's NPUs, through rknn-toolkit2."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from paritygate.pipeline.backends.base import Backend, Build, Calibration, Source, refuse_options
from paritygate.pipeline.backends.rknn.environment import rknn_python, toolkit_versions
from paritygate.pipeline.errors import ToolError
from paritygate.pipeline.process.workspace import Workspace
from paritygate.pipeline.settings.load import choose_from
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.params import Target, Tools
from paritygate.schemas.ports import Interface

if TYPE_CHECKING:
    from paritygate.pipeline.backends.session import Session

INT8_ONLY = ("rv1103", "rv1103b", "rv1106", "rv1106b")
PLATFORMS = ("rk3588", "rk3576", "rk3568", "rk3566", "rk3562", "rk2118", "rv1126b", *INT8_ONLY)
_RESERVED = ["target_platform", "mean_values", "std_values", "quantized_algorithm", "quantized_dtype", "dynamic_input"]
# rknn-toolkit2 2.5 applies these as it writes the file, while the simulator runs the build in memory.
UNSIMULATED = {
    "remove_weight": "have no weights",
    "remove_reshape": "take or give other shapes",
    "inputs_yuv_fmt": "take YUV pictures",
    "mini_rknn": "need another runtime",
    "sparse_infer": "compute as if the weights were sparse",
}


class Rknn(Backend):
    name = "rknn"
    runtime_package = "rknn-toolkit-lite2"
    files = ("model.rknn",)
    precisions = ("fp16", "int8")
    methods = ("normal", "kl_divergence", "mmse")
    method_costs: ClassVar = {"kl_divergence": 2.0, "mmse": 12.0}
    devices = ("board",)
    float_precision = "fp16"
    dynamic_shapes = False
    runs_saved_files = False
    repeats_bytes = False
    slow_to_convert = True
    repairs = (
        "opset_19",
        "nan_guard",
        "bicubic_resize",
        "ceil_mode_pooling",
        "last_state",
        "wide_layer_norm",
        "twin_outputs",
        "constant_outputs",
        "channels_last_input",
    )

    def tool_versions(self, tools: Tools) -> dict[str, str]:
        return toolkit_versions(tools)

    def prepare(self, tools: Tools) -> None:
        rknn_python(tools)

    def check(self, target: Target) -> Iterator[str]:
        yield from super().check(target)
        yield from refuse_options(target, _RESERVED)
        for name, effect in UNSIMULATED.items():
            if target.options.get(name):
                yield f"options.{name}: the saved file would {effect}, and the simulator would not show it. Remove it."

    def check_platform(self, target: Target) -> Iterator[str]:
        if target.platform not in PLATFORMS:
            problem = f"the toolkit does not list `{target.platform}`" if target.platform else "rknn needs the chip"
            yield f"platform: {problem}. {choose_from(target.platform or '', PLATFORMS)}"
        elif target.platform in INT8_ONLY and target.precision == "fp16":
            yield f"precision: {target.platform} has no fp16. Use int8."

    def build(
        self, source: Source, job: ConvertJob, precision: str, folder: Path, calibration: Calibration | None = None
    ) -> Build:
        from paritygate.pipeline.backends.rknn.convert import convert

        assert job.platform
        # A chip with no fp16 has its graph checked in float as another chip's.
        platform = PLATFORMS[0] if precision == "fp16" and job.platform in INT8_ONLY else job.platform
        try:
            return convert(source, job, platform, folder / self.files[0], calibration)
        except ToolError as error:
            if not calibration:
                raise
            fix = "Try another quantize.method" if platform in INT8_ONLY else "Use precision: fp16, which builds"
            reason = f"RKNN cannot build this model in int8 for {platform} ({error.reason}). {fix}."
            raise ToolError(reason, source.workspace.log) from None

    def open(
        self,
        files: Sequence[Path],
        interface: Interface,
        precision: str,
        device: str,
        workspace: Workspace,
        platform: str | None = None,
    ) -> "Session":
        from paritygate.pipeline.backends.rknn.convert import toolkit_child
        from paritygate.pipeline.backends.session import Session

        if not device.startswith("board"):
            raise ToolError("RKNN's simulator cannot run a saved file; it needs a board")
        return Session.load(toolkit_child(workspace), files, interface, device, platform=platform)


BACKEND = Rknn()
