"""The files that a job's settings name, as they are now."""

import os
from collections.abc import Collection
from pathlib import Path

from paritygate.pipeline._support.pretrained import folder_files
from paritygate.pipeline._support.user_code.functions import import_roots
from paritygate.pipeline.data.labels.files import label_files
from paritygate.pipeline.data.listing import files_in_list, set_files
from paritygate.pipeline.model.checkpoints.forms import checkpoint_files, external_data_files, form_of
from paritygate.pipeline.project.sources.hash_cache import FileCache
from paritygate.schemas.jobs import CalibrateJob, ExportJob, LabelsJob, SourceJob


def data_files(job: SourceJob, facts: FileCache) -> list[Path]:
    """The samples, the labels, or the checkpoint with its external data. Another stage may be yet to make some."""
    if isinstance(job, ExportJob):
        paths = [Path(network.checkpoint) for network in job.networks.values()]
        graphs = [path for path in paths if path.is_file() and form_of(path) == "onnx"]
        return checkpoint_files(job) + [Path(file) for path in graphs for file in facts.get(path, external_data_files)]
    if isinstance(job, LabelsJob):
        return [file for path in job.paths.values() for file in label_files(Path(path))]
    assert isinstance(job, CalibrateJob)
    files = []
    for path in map(Path, filter(None, [job.calibration, job.validation])):
        files += set_files(path) + files_in_list(path, job)
    for path in map(Path, dict.fromkeys(filter(None, [job.tokenizer, job.encoder, job.features]))):
        files += folder_files(path, with_weights=False) if path.is_dir() else [path]
    return files


def module_files(job: SourceJob, names: Collection[str]) -> dict[str, str | None]:
    """Where the job's import roots and PYTHONPATH have each top-level module, if they do.

    A changed PYTHONPATH, or a new file that hides a package, changes the model without changing any file it has read.
    """
    search = (dict(os.environ) | job.env).get("PYTHONPATH", "").split(os.pathsep)
    roots = [root for function in job.functions for root in import_roots(function, job.code)]
    folders = list(dict.fromkeys([*map(str, roots), *job.code, *filter(None, search)])) if job.runs_code else []

    def find(name: str) -> str | None:
        files = (f"{folder}/{name}{ending}" for folder in folders for ending in ("/__init__.py", ".py"))
        return next(filter(os.path.isfile, files), None)

    return {name: find(name) for name in sorted(names)}
