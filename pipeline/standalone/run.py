"""Every step for one model, in turn and in one folder, from what a Python program gives. There is no project."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.files import fresh_folder, sha256
from paritygate.pipeline._support.pretrained import is_pretrained
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.user_code.packages import owners
from paritygate.pipeline._support.versions import installed_version
from paritygate.pipeline.convert.export import export_model
from paritygate.pipeline.convert.simplify import simplify_model
from paritygate.pipeline.convert.target import convert_target
from paritygate.pipeline.data.build import build_samples
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.runs import judge_run
from paritygate.pipeline.judge.graph import judge_graph
from paritygate.pipeline.judge.labels import store_labels
from paritygate.pipeline.judge.target import Judged, judge_target
from paritygate.pipeline.model.checkpoints.forms import checkpoint_files, form_of, names_ultralytics
from paritygate.pipeline.model.checkpoints.inspecting import inspector
from paritygate.pipeline.model.exported import Graph, Graphs
from paritygate.pipeline.model.exporters.warming import warm_torch
from paritygate.pipeline.settings.jobs import model_jobs
from paritygate.pipeline.standalone.batch_axis import checkpoint_parameters
from paritygate.pipeline.standalone.keywords import IN_MEMORY, params_from, require_known, with_folder_entry
from paritygate.pipeline.standalone.samples import is_path, settle_labels, settle_samples
from paritygate.pipeline.standalone.ultralytics import with_ultralytics_entry
from paritygate.schemas.jobs import ExportJob, GateJob
from paritygate.schemas.params import Tools
from paritygate.schemas.records import ABSENT, Sources
from paritygate.schemas.verdict import Verdict

if TYPE_CHECKING:
    from paritygate.pipeline.model.in_memory import Snapshot

_OWN_CODE = {"build", "prepare", "join"}  # with these, a checkpoint does not say what the model takes and returns


class ModelRun:
    """`model` is a module or a checkpoint's path, and `samples` a path or an iterable. `run` fills `verdicts`."""

    def __init__(self, model: Any, samples: Any, keywords: Mapping[str, Any], folder: Path) -> None:
        self._folder, self._snapshot = folder, None if is_path(model) else _snapshot_of(model)
        require_known(keywords, from_file=self._snapshot is None)
        settings = {"name": self._snapshot.name if self._snapshot else "model", **keywords, "calibration": samples}
        self.log, self._tools = folder / "log.txt", Tools()
        self.log.touch()
        is_described = not keywords.keys().isdisjoint(["inputs", "join"])
        if not self._snapshot and is_path(samples) and is_pretrained(Path(model)) and not is_described:
            about = Path(samples), keywords.get("trust_remote_code") is True, keywords.get("columns")
            with inspector(Path(model), self._workspace()) as worker:
                settings = with_folder_entry(settings, worker.describe_folder(Path(model), *about), Path(model))
        if not self._snapshot and names_ultralytics(Path(model)) and not keywords.keys() & _OWN_CODE:
            with inspector(Path(model), self._workspace()) as worker:
                settings = with_ultralytics_entry(settings, Path(model), worker)
        if self._snapshot:
            parameters = self._snapshot.parameters
        else:
            parameters = checkpoint_parameters(Path(model), keywords, self._workspace())
        self._given = settle_samples(settings, parameters, folder)
        self._labels = settle_labels(settings)
        checkpoint = IN_MEMORY if self._snapshot else os.fspath(model)
        params = params_from(checkpoint, settings.pop("calibration"), settings)
        self.jobs, self._tools = model_jobs(params, settings["name"]), params.tools
        self.verdicts: list[Verdict] = []
        self.targets: list[Judged] = []

    def run(self) -> None:
        """Stops after a graph's gate that fails. A target that fails does not stop the others."""
        warm_torch(self.jobs.export)
        self._export()
        store_labels(self.jobs.gate_export, self.graphs.model, self.graphs.exported, self._workspace(), self._labels)
        if self._gate_graph(self.jobs.gate_export, self.graphs.exported, None):
            self._require_same_in_this_process()
            simplify_model(self.graphs.model, self.graphs.simplified.folder, self._workspace())
            if self._gate_graph(self.jobs.gate_simplify, self.graphs.simplified, self.graphs.exported):
                for name in self.jobs.convert:
                    self._target(name)

    def _export(self) -> None:
        job, folder = self.jobs.export, self._folder
        stored = fresh_folder(folder / "samples")
        samples = build_samples(self.jobs.calibrate, stored, self._workspace(), self._given)[0]
        if self._snapshot:
            self._snapshot.save(path := folder / "module.pt")
            saved = {
                "checkpoint": str(path),
                "trust_pickle": True,
                "code": [*job.code, *map(os.path.abspath, sys.path)],
            }
            parts = {name: one.model_copy(update=saved) if one.submodule else one for name, one in job.parts.items()}
            job = job.model_copy(update=saved | {"parts": parts})
        named = self.jobs.export.checkpoint
        digests = {named: self._snapshot.sha256} if self._snapshot else _digests(job)
        exported, simplified = (
            Graph(fresh_folder(folder / name), fresh_folder(folder / f"{name}-gate")) for name in ("export", "simplify")
        )
        backends = [one.backend for one in self.jobs.convert.values()]
        model, reads = export_model(job, samples, exported.folder, self._workspace(), backends)
        if not self._snapshot and _digests(job) != digests:
            raise UserError(f"{job.checkpoint} changed while it was being read. Convert it when nothing writes to it.")
        packages = sorted(owners(reads.installed)[0] - {"paritygate"}) if reads else []
        self.sources = Sources(
            data=digests,
            packages={name: installed_version(name) or ABSENT for name in packages},
        )
        self.graphs = Graphs(model, exported, simplified)

    def _gate_graph(self, job: GateJob, graph: Graph, before: Graph | None) -> bool:
        verdict = judge_graph(job, self.graphs.model, graph, before, self._workspace())
        if verdict.refused:
            raise UserError(f"These samples cannot show a fault. {verdict.refused}")
        self.verdicts.append(verdict)
        return verdict.passed

    def _require_same_in_this_process(self) -> None:
        """The reference ran in a child process, which imported the module's classes anew."""
        model = self.graphs.model
        if not self._snapshot or model.job.parts or model.job.noise_inputs:
            return
        indices = model.samples.few(model.samples.gated(), 4)
        outputs = self._snapshot.run([model.samples.tensors(index) for index in indices], model.job.outputs)
        if not judge_run(
            model.references(self.jobs.gate_export.kinds), outputs, indices, merged_limits("float_build")
        ).passed:
            raise UserError(
                "The module gives other outputs in a new process than in this one, so it cannot be exported as it is. "
                "Code that it uses was patched, or edited on disk, after it was imported. Put the change in a "
                "subclass, or reload the code and make the module again."
            )

    def _target(self, name: str) -> None:
        folder = fresh_folder(self._folder / "targets" / name)
        converted = convert_target(
            self.jobs.convert[name],
            self.graphs,
            fresh_folder(folder / "model"),
            folder / "large.outputs",
            self._workspace(),
        )
        self.targets.append(
            judge_target(self.jobs.gate_target[name], self.graphs, converted, folder / "bundle", self._workspace())
        )
        self.verdicts.append(self.targets[-1].verdict)

    def _workspace(self) -> Workspace:
        return Workspace(fresh_folder(self._folder / "scratch"), self.log, self._tools)


def _digests(job: ExportJob) -> dict[str, str]:
    for network in job.networks.values():
        form_of(Path(network.checkpoint))
    return {file.as_posix(): sha256(file) for file in checkpoint_files(job)}


def _snapshot_of(module: Any) -> "Snapshot":
    from paritygate.pipeline.model.in_memory import Snapshot  # it imports torch, which a path does not need

    return Snapshot(module)
