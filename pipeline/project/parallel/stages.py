"""DVC's own steps around a stage's command, taken apart so that several commands can run at once."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.files import read_json
from paritygate.pipeline.project import layout
from paritygate.pipeline.project.dvc_graph import wait_for_lock
from paritygate.pipeline.project.parallel.executor import Task
from paritygate.pipeline.project.sources.freshness import known_sources
from paritygate.pipeline.project.sources.hash_cache import FileCache
from paritygate.schemas.jobs import JOBS, SourceJob, source_of

_PORTABLE = {"calibrate", "export", "gate_export", "simplify", "gate_simplify", "convert", "gate_target"}


def claim(stage: Any) -> AbstractContextManager[None]:
    """The lock with which another `dvc repro` sees that these paths are in use."""
    from dvc.rwlock import rwlock

    repo = stage.repo
    read, write = ([one.fs_path for one in paths if one.protocol == "local"] for paths in (stage.deps, stage.outs))
    return rwlock(
        repo.tmp_dir, repo.fs, " ".join(sys.argv), read, write, repo.config["core"].get("hardlink_lock", False)
    )


@contextmanager
def unlocked(repo: Any) -> Iterator[None]:
    """Lets go of DVC's lock meanwhile, as `dvc repro` does, so that a stage's command may use DVC itself."""
    repo.lock.unlock()
    try:
        yield
    finally:
        wait_for_lock(repo)


def begin(stage: Any) -> bool:
    """Restores the stage's outputs from DVC's run cache if it can. Returns whether the command must run instead."""
    from dvc.stage.cache import RunCacheNotFoundError

    stage.remove_outs(ignore_remove=False, force=False)
    try:
        stage.repo.stage_cache.restore(stage)
    except RunCacheNotFoundError:
        stage.save_deps()
        return True
    return False


def record(stage: Any) -> None:
    """Hashes a stage's outputs, and puts them in DVC's cache."""
    stage.save(run_cache=all(out.use_cache or out.is_metric or out.is_plot for out in stage.outs))
    stage.commit()


def write_locks(stages: list[Any]) -> None:
    """Writes the stages to dvc.lock, all at once, since DVC rewrites the whole file for each call."""
    for path in dict.fromkeys(stage.path for stage in stages):
        own = [stage for stage in stages if stage.path == path]
        own[0].dvcfile.dump_stages(own, update_pipeline=False)


def job_of(stage: Any) -> Path | None:
    """The job file of one of paritygate's own stages, or None for any other stage."""
    words = str(stage.cmd).removeprefix("exec ").split()
    is_ours = len(words) == 3 and words[0] == "paritygate-stage" and words[1] in _PORTABLE | {"release"}
    return layout.job_file(*words[1:]) if is_ours else None


def source_job(path: Path | None) -> SourceJob | None:
    """The part of that job file's job that reads the user's files, if it has one."""
    return source_of(read_json(path, JOBS[path.parent.name], "Run `dvc repro`.")) if path else None


def task_for(stage: Any, earlier: list[Any] | None, concurrency: int) -> Task:
    """The stage as an executor takes it. Given `earlier`, the stages that it comes after, it lists its files too.

    It checks those stages' receipts, so on another machine it needs all that they read and wrote.
    """
    commands = stage.cmd if isinstance(stage.cmd, list) else stage.cmd.splitlines()
    job, folder = job_of(stage), Path(stage.wdir)
    if job is None:
        return Task(stage.addressing, commands, folder, concurrency)
    model = json.loads(job.read_bytes())["model"]
    if earlier is None or job.parent.name not in _PORTABLE:
        return Task(stage.addressing, commands, folder, concurrency, model)
    ours = [one for one in earlier if job_of(one)]
    entries = [dep for one in [*ours, stage] for dep in one.deps] + [out for one in ours for out in one.outs]
    reading = filter(None, (source_job(job_of(one)) for one in [*ours, stage]))
    facts = FileCache()
    sources = [path for one in reading for path in known_sources(one, facts)]
    inputs = [layout.TOOLS, *(Path(entry.def_path) for entry in entries), *sources]
    if any(path.is_absolute() or os.pardir in path.parts for path in inputs):  # it has no place in a worker's folder
        return Task(stage.addressing, commands, folder, concurrency, model)
    outputs = [Path(out.def_path) for out in stage.outs]
    return Task(stage.addressing, commands, folder, concurrency, model, list(dict.fromkeys(inputs)), outputs, job)
