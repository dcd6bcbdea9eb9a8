"""int8 on pretrained models: a plain `precision: int8` on each runtime, and other quantisers on the same samples.

python -m benchmarks.int8 [MODEL...] [COLUMN...]
"""

import contextlib
import io
import os
import sys
import time
from pathlib import Path

import onnx
from onnxruntime import quantization

from benchmarks.projects import ENVIRONMENT, project, resnet_project
from paritygate import ParitygateError
from paritygate.pipeline._support.process.warm import keep_warm
from paritygate.pipeline._support.progress import quiet
from paritygate.pipeline.evaluate.network import graph_network
from paritygate.pipeline.judge.gate import Gate
from paritygate.pipeline.project.stored import read_job, stored_graphs, stored_target
from paritygate.pipeline.project.workspaces import stage_workspace
from paritygate.schemas import Verdict
from paritygate.schemas.jobs import TargetGateJob
from tests.project import SHARED, Project, targets

TEMPLATES = {
    "vit": "vit",
    "minilm": "text",
    "reranker": "text",
    "sst2": "text",
    "ocr_det": "pp_ocr",
    "ocr_rec": "pp_ocr",
    "yolo11n": "yolo",
}
MODELS = ["resnet18", "resnet50", *TEMPLATES]
# This computer computes in fp32 either way, and the fp16 screen would take most of the time.
TARGETS = targets("ncnn", "mnn", precision="int8", arithmetic="fp32") | targets("rknn", precision="int8")
TARGETS["mnn-own"] = TARGETS["mnn"] | {"quantize": {"method": "admm"}}
TARGETS["rknn-own"] = TARGETS["rknn"] | {"quantize": {"method": "normal"}}
COLUMNS = [*TARGETS, "onnxruntime"]


def exported(name: str) -> Project:
    if name in TEMPLATES:
        made = Project(project(f"int8-{name}", TEMPLATES[name], name, str(SHARED / "photos")))
    else:
        made = resnet_project(name, f"int8-{name}", 200)
    with made.params() as params:
        params["targets"] = TARGETS
    return made.export()


def figures(made: Project, verdict: Verdict, files: list[Path]) -> str:
    share = (
        sum(file.stat().st_size for file in files) / (made / "artifacts/net/simplify/output/model.onnx").stat().st_size
    )
    scores = [one for metric in verdict.metrics for one in [metric, *metric.others]]
    kept = next((one for one in scores if one.name == "lines right"), scores[0] if scores else None)
    said = f"{kept.name} {kept.candidate:.3f}, error {verdict.error:.2g}" if kept else "no outputs"
    return f"{said}, {share:.0%}{'' if verdict.passed else ', blocked'}"


def of_a_target(made: Project, name: str) -> str:
    start = time.monotonic()
    try:
        made.stage("convert", name)
    except ParitygateError as error:
        return str(error).splitlines()[0]
    seconds = time.monotonic() - start
    with contextlib.suppress(ParitygateError):
        made.stage("gate_target", name)
    with contextlib.chdir(made.folder):
        converted = stored_target(name)
        method = converted.record.quantization.method
        return f"{figures(made, made.verdict(name), converted.files)} ({method}, {seconds:.0f} s)"


def of_onnxruntime(made: Project, is_dynamic: bool) -> str:
    """As its documentation advises: dynamic for transformers, and static with a scale per channel otherwise."""
    with contextlib.chdir(made.folder), stage_workspace("benchmark") as workspace:
        graphs, job = stored_graphs("net"), read_job("gate_target", "ncnn", TargetGateJob)
        model, file = graphs.model, workspace.scratch.absolute() / "int8.onnx"
        calibrating, gated, _ = model.samples.quantization_split(None)
        graph = onnx.load(graphs.simplified.onnx)
        graph = onnx.version_converter.convert_version(graph, 13) if graph.opset_import[0].version < 13 else graph
        # Without VNNI its 8-bit products saturate, and its documentation advises 7-bit weights.
        options = {"per_channel": True, "reduce_range": "vnni" not in Path("/proc/cpuinfo").read_text()}
        if is_dynamic:
            quantization.quantize_dynamic(graph, file, ["MatMul", "Gather"], **options)
        else:
            feeds = map(model.samples.tensors, calibrating)
            reader = type("Reader", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(feeds, None)})
            quantization.quantize_static(graph, file, reader(), **options)
        gate = Gate("", "int8", job, model, graphs.exported.labels, workspace)
        gate.evaluate(graph_network(model, file, workspace), gated)
        return figures(made, gate.finish(), [file])


def main(names: list[str]) -> None:
    os.environ.update(ENVIRONMENT)
    keep_warm(os.getpid())
    for name in [one for one in names if one in MODELS] or MODELS:
        made = None
        for column in [one for one in names if one in COLUMNS] or COLUMNS:
            with quiet(), contextlib.redirect_stdout(io.StringIO()):
                made, is_transformer = made or exported(name), TEMPLATES.get(name) in ("vit", "text")
                said = of_a_target(made, column) if column in TARGETS else of_onnxruntime(made, is_transformer)
            print(f"| {name} | {column} | {said} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
