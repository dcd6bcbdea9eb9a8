"""One case through the product on each runtime, and through each vendor's converter alone."""

import contextlib
import io
import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from benchmarks.operators.cases import SAMPLES, Case
from paritygate import ParitygateError, ToolError
from paritygate.pipeline._support.files import fresh_folder
from paritygate.pipeline._support.process.warm import keep_warm
from paritygate.pipeline.backends.base import LOWERED
from paritygate.pipeline.convert.routes import FloatBuild, RouteSearch
from paritygate.pipeline.passes.registry import REPAIRS
from paritygate.pipeline.standalone.run import ModelRun

TARGETS = {
    "ncnn": {"backend": "ncnn", "precision": "fp32"},
    "mnn": {"backend": "mnn", "precision": "fp32"},
    "rknn": {"backend": "rknn", "precision": "fp16", "platform": "rk3588"},
}
RIGHT, REPAIRED, REFUSED, UNNAMED, WRONG = "right", "repaired", "refused", "refused, unnamed", "wrong"
_TOLERANCE = {"fp32": 2e-3, "fp16": 0.05}  # of an output's size


@dataclass
class Cell:
    outcome: str
    details: str = ""
    vendor: str = REFUSED  # its converter alone, on the exported graph: right, refused, or wrong in silence


class _Scoring(ModelRun):
    """Goes on after a target that does not convert, and judges each release for itself."""

    def __init__(self, case: Case, backends: list[str], folder: Path) -> None:
        model, self._case, self.cells = case.model, case, {}
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, model := folder / "case.onnx")
        settings = {"targets": {name: TARGETS[name] for name in backends}, "name": "case"}
        super().__init__(model, case.samples[:SAMPLES], settings, folder)

    def _target(self, name: str) -> None:
        try:
            super()._target(name)
            cell = self._released(name) if self.verdicts[-1].passed else blocked(self.verdicts[-1])
        except ToolError as error:
            cell = Cell(REFUSED if " It stops at " in error.reason else UNNAMED, error.reason)
        cell.vendor = RIGHT if cell.outcome == RIGHT else self._vendor_alone(name)
        self.cells[name] = cell

    def _released(self, name: str) -> Cell:
        """ncnn's and MNN's files run on samples that the gate has not seen. RKNN's simulator ran only the others."""
        converted, case = self.targets[-1].converted, self._case
        record, names = converted.record, [port.name for port in self.graphs.model.record.interface.inputs]
        if not converted.backend.runs_on_cpu:
            got, expected = converted.recorded()[0][1], case.expected[:SAMPLES]
        else:
            with converted.backend.open(converted.files, record.interface, "fp32", self._workspace()) as session:
                got = [session.run(dict(zip(names, sample, strict=True))) for sample in case.samples[SAMPLES:]]
            expected = case.expected[SAMPLES:]
        for place, port in enumerate(record.interface.results):
            ours = np.array([one[port.name] for one in got], float)
            right = np.array([one[place] for one in expected], float)
            if ours.shape != right.shape or not np.linalg.norm(ours - right) <= _TOLERANCE[
                converted.job.precision
            ] * np.linalg.norm(right):
                return Cell(WRONG, port.name)
        used = [*([LOWERED] if record.route == LOWERED else []), *record.repairs]
        return Cell(REPAIRED if used else RIGHT, ", ".join(used))

    def _vendor_alone(self, name: str) -> str:
        skipped = [one for one in REPAIRS if one != "opset_19"]  # its user would export at an opset that it reads
        job = self.jobs.convert[name].model_copy(update={"skip_repairs": skipped})
        result = RouteSearch(job, self.graphs, self._workspace())._try("onnx", "")
        return RIGHT if isinstance(result, FloatBuild) else WRONG if result.built else REFUSED


def blocked(verdict) -> Cell:
    cause = verdict.causes[0]
    return Cell(REFUSED if cause.node or cause.layer else UNNAMED, f"{verdict.subject}: {cause.kind}: {cause.message}")


def score(case: Case, backends: list[str], folder: Path) -> dict[str, Cell]:
    keep_warm(os.getpid())
    with contextlib.redirect_stderr(io.StringIO()):
        try:
            run = _Scoring(case, backends, fresh_folder(folder))
            run.run()
        except ParitygateError as error:
            is_named = bool(re.search(r"aten::|It stops at|while running \w+ node", str(error)))
            return dict.fromkeys(backends, Cell(REFUSED if is_named else UNNAMED, str(error)))
    return run.cells or dict.fromkeys(backends, blocked(run.verdicts[-1]))
