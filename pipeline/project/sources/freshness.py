"""Whether a stage's outputs still come from today's sources. `plan`, `release` and `verify --current` all ask here."""

import secrets
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from paritygate.pipeline._support.errors import GateError, UserError
from paritygate.pipeline._support.files import read_json, sha256
from paritygate.pipeline._support.user_code.functions import split_function
from paritygate.pipeline.project.dvc_graph import outputs_due
from paritygate.pipeline.project.layout import ModelPaths, Step, job_file
from paritygate.pipeline.project.sources.code import code_files
from paritygate.pipeline.project.sources.hash_cache import FileCache
from paritygate.pipeline.project.sources.named_files import data_files
from paritygate.pipeline.project.sources.state import current_state, differences
from paritygate.schemas.jobs import ExportJob, LabelsJob, SourceJob
from paritygate.schemas.records import Receipt, Sources


def step_of(job: SourceJob) -> Step:
    paths = ModelPaths(job.model)
    return (
        paths.export if isinstance(job, ExportJob) else paths.labels if isinstance(job, LabelsJob) else paths.calibrate
    )


def recorded_sources(job: SourceJob) -> Sources | None:
    """What the job's stage read when it last ran, or None if there is no valid receipt of that."""
    try:
        return read_json(step_of(job).receipt, Receipt).sources
    except UserError:
        return None


def unchanged_sources(job: SourceJob, facts: FileCache) -> Sources | None:
    """What the stage read when it last ran, if all of it is still the same."""
    recorded = recorded_sources(job)
    return recorded if recorded and not any(differences(recorded, current_state(job, recorded, facts))) else None


def known_sources(job: SourceJob, facts: FileCache) -> list[Path]:
    """The files that the settings name, and those in the project that the stage read when it last ran."""
    recorded = recorded_sources(job)
    read = [path for path in map(Path, recorded.read if recorded else ()) if not path.is_absolute()]
    modules = [Path(split_function(function)[0]) for function in job.functions]
    return [path for path in (*data_files(job, facts), *code_files(job.code), *modules, *read) if path.is_file()]


def require_unchanged(job: SourceJob, facts: FileCache) -> Sources:
    """What the stage read, provided that it has not changed since. A file under `code` that it never read may have."""
    if not (recorded := recorded_sources(job)):
        raise GateError(f"{step_of(job).folder} is not finished. Run `dvc repro`.")
    now = current_state(job, recorded, facts).model_copy(update={"code": recorded.code})
    if changed := next(differences(recorded, now), None):
        raise GateError(f"{step_of(job).folder} is out of date: {changed} has changed since. Run `dvc repro`.")
    return recorded


def require_as_planned(job: SourceJob | None) -> None:
    """Raises GateError if `plan` has drawn a new token since the sources were read. DVC can be told to skip that."""
    if job and (recorded_sources(job) or Sources()).token != job.token:
        raise GateError(f"{step_of(job).folder} is out of date. Run `dvc repro`.")


class Tokens:
    """Draws each job's token. DVC reruns a stage when its job file changes, and so when the token does.

    A new token is random. Were it a hash of the known sources, DVC's run cache could bring back outputs that were made
    from other bytes of a file which only running the stage would have named.
    """

    def __init__(self, facts: FileCache) -> None:
        self._facts, self._drawn = facts, dict[Step, str]()

    def for_job(self, job: SourceJob) -> str:
        """The job's last token if its sources are unchanged, or else a new one.

        Stages that share a job get the same.
        """
        if (step := step_of(job)) not in self._drawn:
            sources = unchanged_sources(job, self._facts)
            is_kept = sources and not self._about_to_change(job, sources) and not _gated_with_other_labels(job)
            self._drawn[step] = sources.token if sources and is_kept else secrets.token_hex(8)
        return self._drawn[step]

    def _about_to_change(self, job: SourceJob, sources: Sources) -> bool:
        """Whether one of the user's stages, which run after `plan`, may rewrite a source that DVC does not track."""
        unseen = [path for path in sources.paths() if not (job.dependency and path.is_relative_to(job.dependency))]
        return bool(unseen) and bool(first_among(unseen, self._due))

    @cached_property
    def _due(self) -> list[Path]:
        return outputs_due(always_changed=True)


def _gated_with_other_labels(job: SourceJob) -> bool:
    """Whether a gate that DVC takes for current had other labels, as when they were edited during a run."""
    if not isinstance(job, LabelsJob):
        return False
    paths = ModelPaths(job.model)
    now = {paths.labels.receipt.as_posix(): sha256(paths.labels.receipt)}
    gates = [(job_file("gate_simplify", job.model), paths.simplify)]
    gates += [(job_file("gate_target", folder.name), Step(folder)) for folder in paths.targets.glob("*")]
    for planned, step in gates:
        with suppress(UserError, OSError):
            covered = read_json(step.gate_receipt, Receipt).files
            if covered.get(planned.as_posix()) == sha256(planned) and not now.items() <= covered.items():
                return True
    return False


def first_among(paths: Iterable[Path], outputs: list[Path]) -> Path | None:
    """The first of the paths that is one of the outputs, or lies in one."""
    return next((path for path in paths for output in outputs if path.absolute().is_relative_to(output)), None)
