"""The backend for Rockchip's NPUs, through rknn-toolkit2."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from paritygate.pipeline._support.errors import ToolError, UserError, choose_from
from paritygate.pipeline._support.process.child import warm_worker
from paritygate.pipeline._support.process.warm import WarmProcess
from paritygate.pipeline.backends.base import Backend, Build, Calibration, Source, refuse_options
from paritygate.pipeline.backends.int8 import Kernels
from paritygate.pipeline.backends.rknn.environment import ready_python, rknn_python, toolkit_versions
from paritygate.pipeline.backends.rknn.faults import FAULTS, SEEN_IN
from paritygate.pipeline.passes.registry import CUT_DECODING
from paritygate.pipeline.places.base import Processor, Runnable
from paritygate.pipeline.places.registry import kind_of
from paritygate.pipeline.places.ssh import Ssh
from paritygate.schemas.bundle import Runtime
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.params import App, Size, Target, Tools
from paritygate.schemas.ports import Interface

INT8_ONLY = ("rv1103", "rv1103b", "rv1106", "rv1106b")
C_RUNTIME = "librknnmrt"  # all that those chips have: no Python, and outputs in int8
RTOS_RUNTIMES = {"rk2118": "rknpu for RT-Thread"}  # a C library in the firmware of a chip that runs no Linux
PLATFORMS = ("rk3588", "rk3576", "rk3568", "rk3566", "rk3562", "rk2118", "rv1126b", *INT8_ONLY)
_RESERVED = ["target_platform", "mean_values", "std_values", "quantized_algorithm", "quantized_dtype", "dynamic_input"]
# rknn-toolkit2 2.5 applies these as it writes the file, while the simulator runs the build in memory.
UNSIMULATED = {
    "remove_weight": "have no weights",
    "remove_reshape": "take or give other shapes",
    "inputs_yuv_fmt": "take YUV images",
    "mini_rknn": "need another runtime",
    "sparse_infer": "compute as if the weights were sparse",
}


class Rknn(Backend):
    name = "rknn"
    runtime_package = "rknn-toolkit-lite2"
    files = ("model.rknn",)
    precisions = ("fp16", "int8")
    methods = ("normal", "kl_divergence", "mmse", "mixed")
    method_costs: ClassVar = {"kl_divergence": 2.0, "mmse": 12.0}
    processors = (Processor.NPU,)
    float_precision = "fp16"
    reproducible = "outputs"
    conversion_cost = 3.0
    has_dynamic_shapes = False
    faults, faults_seen_in = FAULTS, SEEN_IN
    own_repairs = ("disable_rule:", CUT_DECODING)

    def tool_versions(self, tools: Tools) -> dict[str, str]:
        return toolkit_versions(tools)

    def kernels(self, method: str) -> Kernels | None:
        return Kernels(rounds_outputs=True) if method == "mixed" else None

    def default_methods(self, job: ConvertJob) -> Sequence[str]:
        return ["normal"] if job.platform in INT8_ONLY or job.options.get("auto_hybrid") else ["normal", "mixed"]

    def methods_to_search(self, job: ConvertJob) -> Sequence[str]:
        return [method for method in self.methods if method != "mixed" or job.platform not in INT8_ONLY]

    def prepare(self, tools: Tools) -> None:
        rknn_python(tools)

    def check(self, target: Target, sizes: list[Size]) -> Iterator[str]:
        yield from super().check(target, sizes)
        if target.size is None and len(sizes) > 1:
            yield f"size: {self.name} needs one fixed size. Add, for example, size: {sizes[0]}."
        yield from refuse_options(target, _RESERVED)
        for name, effect in UNSIMULATED.items():
            if target.options.get(name):
                yield f"options.{name}: the saved file would {effect}, and the simulator would not show it. Remove it."

    def has_precision(self, precision: str, platform: str | None) -> bool:
        return precision in (["int8"] if platform in INT8_ONLY else self.precisions)

    def check_platform(self, target: Target) -> Iterator[str]:
        if target.platform not in PLATFORMS:
            problem = f"the toolkit does not list `{target.platform}`" if target.platform else "rknn needs the chip"
            yield f"platform: {problem}. {choose_from(target.platform or '', PLATFORMS)}"
        elif target.platform in INT8_ONLY and target.precision == "fp16":
            yield f"precision: {target.platform} has no fp16. Use int8."
        elif target.platform in INT8_ONLY and target.quantize and target.quantize.method == "mixed":
            yield f"quantize.method: `mixed` needs fp16, which {target.platform} lacks. Use normal."
        elif target.platform in (*INT8_ONLY, *RTOS_RUNTIMES) and Ssh.kind in map(kind_of, target.devices):
            yield f"devices: {target.platform} has no Python runtime for ssh to use. Remove that device."

    def build(
        self, source: Source, job: ConvertJob, precision: str, folder: Path, calibration: Calibration | None = None
    ) -> Build:
        from paritygate.pipeline.backends.rknn.convert import convert

        assert job.platform
        # A chip with no fp16 has its graph checked in float as another chip's.
        platform = PLATFORMS[0] if precision == "fp16" and job.platform in INT8_ONLY else job.platform
        try:
            build = convert(source, job, platform, folder / self.files[0], calibration)
        except ToolError as error:
            if not calibration:
                raise
            fix = "Try another quantize.method" if platform in INT8_ONLY else "Use precision: fp16, which builds"
            reason = f"RKNN cannot build this model in int8 for {platform} ({error.reason}). {fix}."
            raise ToolError(reason, source.workspace.log) from None
        if calibration and calibration.written:
            build.warnings.append(
                "The method `mixed` changes between int8 and fp16 around each layer, which takes time that the "
                "simulator does not show. Time it on a board beside an fp16 target."
            )
        if platform in INT8_ONLY:
            for port in build.interface.outputs:
                port.dtype = "int8" if port.dtype == "float32" else port.dtype
        return build

    def runtime(self, arithmetic: str, platform: str | None, tools: Mapping[str, str], interface: Interface) -> Runtime:
        package = C_RUNTIME if platform in INT8_ONLY else RTOS_RUNTIMES.get(platform or "", self.runtime_package)
        return Runtime(package=package, version=tools["rknn-toolkit2"], options={})

    def runnable(
        self, files: Sequence[Path], interface: Interface, runtime: Runtime, platform: str | None = None
    ) -> Runnable:
        return replace(super().runnable(files, interface, runtime, platform), tool="rknn-toolkit2", python=rknn_python)

    def size_of(self, target: Target, sizes: list[Size]) -> Size | None:
        return target.size or next(iter(sizes), None)

    def app_in_build(self, target: Target) -> dict[str, App]:
        return target.app

    def require_adoptable(self, file: Path) -> None:
        raise UserError(f"{file} cannot run on this host. Run it on a board, then use `paritygate compare`.")

    def warm_processes(self, tools: Tools) -> list[WarmProcess]:
        python = ready_python(tools)
        return [warm_worker(self.worker, python)] if python else []


BACKEND = Rknn()
