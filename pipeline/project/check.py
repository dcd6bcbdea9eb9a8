"""`paritygate check`: all that `plan` checks, every sample read once, and what a fresh clone would lack."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from paritygate.pipeline._support.errors import some
from paritygate.pipeline._support.files import files_under
from paritygate.pipeline._support.process.workspace import outside_workspace
from paritygate.pipeline.data.build import check_samples
from paritygate.pipeline.data.labels.read import read_labels
from paritygate.pipeline.project.dvc_graph import dvc_repo
from paritygate.pipeline.project.layout import job_file
from paritygate.pipeline.project.settings.load import load_params
from paritygate.pipeline.project.settings.plan import Planner
from paritygate.pipeline.project.sources.freshness import known_sources
from paritygate.schemas.jobs import CalibrateJob, LabelsJob, source_of


def check_project() -> Iterator[str]:
    """Yields a line for each model and each warning. It raises UserError for wrong settings or samples."""
    planner = Planner(load_params())
    jobs = planner.all_jobs()
    inputs = {path for job in filter(None, map(source_of, jobs.values())) for path in known_sources(job, planner.facts)}
    for name, model in planner.params.models.items():
        job = jobs[job_file("calibrate", name)]
        assert isinstance(job, CalibrateJob)
        if all(Path(path).exists() for path in filter(None, [model.calibration, model.validation])):
            with outside_workspace("check") as workspace:
                index = check_samples(job, workspace)
            samples, labels = f"{len(index.entries)} samples", source_of(jobs[job_file("gate_export", name)])
            if isinstance(labels, LabelsJob) and all(map(os.path.exists, labels.paths.values())):
                yield from (f"Warning: {warning}" for warning in read_labels(labels.outputs, index).warnings)
        else:
            samples = "samples still to be made by another stage"
        yield f"✓ {name}: {samples}; targets: {some(list(planner.targets[name])) or 'none'}"
        folders = [Path(path) for path in (model.calibration, model.validation) if path and Path(path).is_dir()]
        inputs = {path for path in inputs if not any(map(path.is_relative_to, folders))} | set(folders)
    yield from (f"Warning: {warning}" for warning in _project_warnings(sorted(inputs)))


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

    def travels(file: Path) -> bool:
        return file.absolute() in tracked or any(file.absolute().is_relative_to(out) for out in cached)

    lacking = [path for path in inputs if path.exists() and not all(map(travels, files_under(path)))]
    if lacking:
        names = some([str(path) for path in lacking])
        yield f"a fresh clone would lack {names}. Track each with `git add`, or with `dvc add` if it is large."
