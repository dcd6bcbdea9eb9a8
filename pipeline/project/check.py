"""`paritygate check`: all that `plan` checks, the samples and the reference, and what a fresh clone would lack."""

import os
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from paritygate.pipeline._support.errors import some
from paritygate.pipeline._support.files import files_under, fresh_folder
from paritygate.pipeline._support.process.workspace import outside_workspace
from paritygate.pipeline._support.user_code.functions import split_function
from paritygate.pipeline.data.build import build_samples
from paritygate.pipeline.data.labels.read import read_labels
from paritygate.pipeline.data.samples import counted_in_words
from paritygate.pipeline.data.streams import step_index
from paritygate.pipeline.judge.dry_run import dry_run
from paritygate.pipeline.project.dvc_graph import dvc_repo
from paritygate.pipeline.project.settings.load import load_params
from paritygate.pipeline.project.settings.plan import Planner
from paritygate.pipeline.project.sources.freshness import known_sources
from paritygate.pipeline.settings.jobs import ModelJobs
from paritygate.schemas.jobs import source_of
from paritygate.schemas.records import SampleIndex


def check_project() -> Iterator[str]:
    """Yields a line for each model and each warning. It raises UserError for whatever would stop a run."""
    planner = Planner(load_params())
    jobs = planner.all_jobs()
    inputs = {path for job in filter(None, map(source_of, jobs.values())) for path in known_sources(job, planner.facts)}
    for name, model in planner.params.models.items():
        if all(Path(path).exists() for path in filter(None, [model.calibration, model.validation, model.tokenizer])):
            index = _after_dry_run(planned := planner.model_jobs(name), planner)
            samples, labels = counted_in_words(index), planned.gate_export.labels
            if labels and all(map(os.path.exists, labels.paths.values())):
                warnings = read_labels(labels.outputs, step_index(index) if model.state else index).warnings
                yield from (f"Warning: {warning}" for warning in warnings)
        else:
            samples = "samples still to be made by another stage"
        yield f"✓ {name}: {samples}; targets: {some(list(planner.targets[name])) or 'none'}"
        folders = [Path(path) for path in (model.calibration, model.validation) if path and Path(path).is_dir()]
        inputs = {path for path in inputs if not any(map(path.is_relative_to, folders))} | set(folders)
    yield from (f"Warning: {warning}" for warning in _project_warnings(sorted(inputs)))


def _after_dry_run(jobs: ModelJobs, planner: Planner) -> SampleIndex:
    """The reference runs too, unless another stage is yet to make what it needs."""
    export = jobs.export
    files = [location for function in export.functions if (location := split_function(function)[0]).endswith(".py")]
    with outside_workspace("check") as workspace:
        workspace = replace(workspace, tools=planner.params.tools)
        samples = build_samples(jobs.calibrate, fresh_folder(workspace.scratch / "samples"), workspace)[0]
        if all(map(os.path.exists, [*(one.checkpoint for one in export.networks.values()), *export.code, *files])):
            dry_run(jobs, samples, workspace)
        return samples.index


def _project_warnings(inputs: list[Path]) -> Iterator[str]:
    if not Path(".dvc").is_dir() or not Path("dvc.yaml").is_file():
        yield "this folder has no pipeline yet. Run `paritygate init`."
        return
    with dvc_repo() as repo:
        cached = [Path(out.fs_path) for out in repo.index.outs if out.use_cache]
        for setting in "analytics", "check_update":
            if repo.config["core"].get(setting, True):
                yield f"DVC goes online while core.{setting} is on. Run `dvc config core.{setting} false`."
    listed = subprocess.run(["git", "ls-files", "-z"], capture_output=True, check=False).stdout
    tracked = {Path(name).absolute() for name in os.fsdecode(listed).split("\0")}

    def is_tracked(file: Path) -> bool:
        return file.absolute() in tracked or any(file.absolute().is_relative_to(out) for out in cached)

    lacking = [path for path in inputs if path.exists() and not all(map(is_tracked, files_under(path)))]
    if lacking:
        names = some([str(path) for path in lacking])
        yield f"a fresh clone would lack {names}. Track each with `git add`, or with `dvc add` if it is large."
