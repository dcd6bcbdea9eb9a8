"""A Dask worker's side of a stage: check the tools, lay the inputs out in a fresh folder, run, return the outputs."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.files import files_under
from paritygate.pipeline._support.versions import installed_version
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.project import layout
from paritygate.pipeline.project.parallel.executor import LocalExecutor, Outcome, Task
from paritygate.schemas.params import Tools


@dataclass(frozen=True)
class RemoteResult:
    worker: str
    refusal: str | None = None
    outcome: Outcome = field(default_factory=lambda: Outcome(ToolError.exit_code, ""))
    files: dict[str, bytes] = field(default_factory=dict)


def run_remotely(task: Task, files: dict[str, bytes]) -> RemoteResult:
    """Runs the task among `files`, and returns what it made. A worker whose tools differ returns a refusal."""
    from distributed import get_worker

    worker = get_worker()
    if differences := _differences(task, files):
        return RemoteResult(worker.address, f"The worker {worker.address} has {differences}. Install the same there.")
    with TemporaryDirectory(prefix="paritygate-", dir=worker.local_directory) as name:
        folder = Path(name)
        for path, data in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)
        outcome = LocalExecutor(1).run(replace(task, folder=folder, concurrency=worker.state.nthreads))
        made = [folder / path for path in (*task.outputs, layout.LOGS, layout.DIAGNOSIS)]
        results = files_under(*(path for path in made if path.exists()))
        returned = {file.relative_to(folder).as_posix(): file.read_bytes() for file in results}
    return RemoteResult(worker.address, None, outcome, returned)


def _differences(task: Task, files: dict[str, bytes]) -> str:
    assert task.job
    job = json.loads(files[task.job.as_posix()])
    own = {name: installed_version(name) for name in job["tools"]}
    if "target" in job:
        backend = json.loads(files[layout.job_file("convert", job["target"]).as_posix()])["backend"]
        try:
            own |= backend_named(backend).tool_versions(Tools.model_validate_json(files[layout.TOOLS.as_posix()]))
        except ToolError as error:
            return error.reason
    differing = {name: wanted for name, wanted in job["tools"].items() if own[name] != wanted}
    return ", ".join(f"{name} {own[name] or 'missing'} where this machine has {one}" for name, one in differing.items())
