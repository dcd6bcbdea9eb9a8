"""Running stages on Dask workers that share no disk with this machine."""

import threading
from collections import defaultdict
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.files import files_under, sha256
from paritygate.pipeline._support.progress import say
from paritygate.pipeline.project.layout import ARTIFACTS
from paritygate.pipeline.project.parallel.executor import LocalExecutor, Outcome, Task, default_slots
from paritygate.pipeline.project.parallel.remote import RemoteResult, run_remotely
from paritygate.pipeline.project.parallel.stages import source_job
from paritygate.pipeline.project.sources.freshness import unchanged_sources
from paritygate.pipeline.project.sources.hash_cache import FileCache

ATTEMPTS = 4
WAIT_SECONDS = 30


class DaskExecutor:
    """Runs each stage on a Dask worker if its files can be sent there, and otherwise on this machine."""

    sends_files = True

    def __init__(self, address: str, slots: int | None) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise ToolError("--cluster needs Dask. Install paritygate with its `cluster` extra.") from None
        try:
            self._client = Client(address, timeout=WAIT_SECONDS, set_as_default=False)
            self._client.wait_for_workers(1, timeout=WAIT_SECONDS)
        except (OSError, ValueError) as error:
            raise ToolError(f"No Dask scheduler with a worker answers at {address}: {error}") from None
        self.slots = slots or sum(self._client.nthreads().values())
        self._local, self._refused = LocalExecutor(1), self._without_paritygate(address)
        # A file is sent once per model, and the cluster may forget it when that model is released.
        self._sent: dict[str | None, dict[str, Any]] = defaultdict(dict)
        self._sending, self._local_slots = threading.Lock(), threading.Semaphore(default_slots())

    def _without_paritygate(self, address: str) -> dict[str, str]:
        """A refusal for each worker that lacks it. A task would kill that worker, or fail at such a scheduler."""
        probe, fix = (resolve_name, f"{run_remotely.__module__}:__name__"), "Install the same paritygate there."
        try:
            self._client.run_on_scheduler(*probe)
        except ImportError as error:
            self.close()
            raise ToolError(f"The Dask scheduler at {address} lacks paritygate ({error}). {fix}") from None
        answers = self._client.run(*probe, on_error="return")
        lacking = [worker for worker, answer in answers.items() if isinstance(answer, Exception)]
        return {worker: f"The worker {worker} lacks paritygate. {fix}" for worker in lacking}

    def run(self, task: Task) -> Outcome:
        if task.job is None:
            if task.name.startswith("release@"):
                self._sent.pop(task.model, None)
            return self._run_here(task)
        outcome, job = self._run_on_a_worker(task), source_job(task.job)
        # Only running the user's code shows what it reads. If a worker lacked any of it, or had another, it runs here.
        if job and job.runs_code and not unchanged_sources(job, FileCache()):
            say(f"  {task.name}: runs here, where all its files are")
            return self._run_here(task)
        return outcome

    def _run_here(self, task: Task) -> Outcome:
        with self._local_slots:
            return self._local.run(replace(task, concurrency=default_slots()))

    def _run_on_a_worker(self, task: Task) -> Outcome:
        from distributed import KilledWorker

        losses = 0
        while losses < ATTEMPTS:
            workers = [worker for worker in self._client.nthreads() if worker not in self._refused]
            if self._refused and not workers:
                return Outcome(ToolError.exit_code, f"✗ Every worker is refused. {' '.join(self._refused.values())}")
            try:
                result = self._attempt(task, workers)
            except (KilledWorker, CancelledError, OSError):
                losses += 1
                self._sent.pop(task.model, None)
                say(f"  {task.name}: its worker was lost")
                continue
            if result.refusal:
                if self._refused.setdefault(result.worker, result.refusal) is result.refusal:
                    say(f"  Refused: {result.refusal}")
                continue
            _deliver(result)
            return result.outcome
        return Outcome(
            ToolError.exit_code, f"✗ {task.name} lost its worker {ATTEMPTS} times. Check the cluster's logs."
        )

    def _attempt(self, task: Task, workers: list[str]) -> RemoteResult:
        files = {file.as_posix(): self._send(task, file) for file in files_under(*task.inputs)}
        # Loosely, since a worker that is lost must not hold its task for ever; a refused one only refuses again.
        where = {"workers": workers, "allow_other_workers": True} if self._refused else {}
        return self._client.submit(run_remotely, task, files, pure=False, **where).result()

    def _send(self, task: Task, file: Path) -> Any:
        with self._sending:
            sent, digest = self._sent[task.model], sha256(file)
            if digest not in sent or sent[digest].status != "finished":
                sent[digest] = self._client.scatter(file.read_bytes(), hash=False, timeout=WAIT_SECONDS)
            return sent[digest]

    def close(self) -> None:
        self._client.close()


def _deliver(result: RemoteResult) -> None:
    for name, data in result.files.items():
        path = Path(name)
        if not path.is_relative_to(ARTIFACTS) or ".." in path.parts:
            raise ToolError(f"The worker {result.worker} returned a file outside {ARTIFACTS}: {name!r}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_bytes(data)
