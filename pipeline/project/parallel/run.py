"""Running DVC's graph with independent stages side by side."""

import logging
import os
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from graphlib import TopologicalSorter
from typing import Any

from paritygate.pipeline._support.errors import GateError, ToolError, UserError, some
from paritygate.pipeline._support.progress import say
from paritygate.pipeline.project.dvc_graph import dvc_repo, needed_stages, root_stages
from paritygate.pipeline.project.layout import PARAMS
from paritygate.pipeline.project.parallel import stages
from paritygate.pipeline.project.parallel.executor import Executor, LocalExecutor, Outcome

LOCK_EVERY_SECONDS = 30  # after a kill, DVC's run cache gives back what dvc.lock has missed
_ERRORS = {error.exit_code: error for error in (GateError, UserError, ToolError)}


def build(executor: Executor, wanted: Sequence[str] = (), first: Sequence[str] = ()) -> dict[str, int]:
    """Runs `wanted`, or all, preferring `first`. Returns the exit code of each stage that failed or was held up."""
    if not PARAMS.with_name("dvc.yaml").exists():
        raise UserError("This folder has no pipeline. Run `paritygate init`.")
    with closing(executor), dvc_repo() as repo, repo.lock, repo.scm_context(quiet=True):
        logging.getLogger("dvc").setLevel(logging.WARNING)
        os.environ.setdefault("DVC_ROOT", repo.root_dir)  # as DVC sets it for a stage's command
        return _Build(repo, executor, wanted, first).run()


def raise_for(failures: dict[str, int]) -> None:
    """Raises the error that goes with the exit code of the first stage that failed, if any did."""
    if own := {name: code for name, code in failures.items() if code}:
        raise _ERRORS.get(next(iter(own.values())), ToolError)(f"Failed: {some(list(own))}.")


def bring_up_to_date(needed: Sequence[str], optional: Sequence[str] = ()) -> None:
    """Runs whatever those stages need. Only a failure of a `needed` one is an error."""
    failures = build(LocalExecutor(1), [*needed, *optional])
    if failures.keys() & set(needed):
        raise_for(failures)


class _Build:
    def __init__(self, repo: Any, executor: Executor, wanted: Sequence[str], first: Sequence[str]) -> None:
        import networkx

        self._executor, self._first, self._graph = executor, set(first), repo.index.graph
        self._repo = repo
        self._goals = [stage for stage in root_stages(repo) if not wanted or stage.addressing in wanted]
        self._earlier = lambda stage: sorted(networkx.descendants(self._graph, stage), key=lambda one: one.addressing)
        self._order = TopologicalSorter(needed_stages(repo, self._goals))
        self._running: dict[Future[Outcome], tuple[Any, ExitStack]] = {}
        self._unwritten: list[Any] = []
        self._done: set[Any] = set()
        self._failures: dict[str, int] = {}

    def run(self) -> dict[str, int]:
        self._order.prepare()
        ready, written = list[Any](), time.monotonic()
        pool = ThreadPoolExecutor(self._executor.slots)
        try:
            while (ready := ready + list(self._order.get_ready())) or self._running:
                if ready and len(self._running) < self._executor.slots:
                    stage = max(ready, key=lambda one: one.addressing in self._first)
                    ready.remove(stage)
                    self._start(stage, pool, min(len(self._running) + len(ready) + 1, self._executor.slots))
                    continue
                with stages.unlocked(self._repo):
                    ended = wait(self._running, return_when=FIRST_COMPLETED).done
                for future in ended:
                    self._finish(future)
                if time.monotonic() - written > LOCK_EVERY_SECONDS:
                    stages.write_locks(self._unwritten)
                    self._unwritten, written = [], time.monotonic()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for _, claims in self._running.values():
                claims.close()
            stages.write_locks(self._unwritten)
        return {stage.addressing: 0 for stage in self._goals if stage not in self._done} | self._failures

    def _start(self, stage: Any, pool: ThreadPoolExecutor, concurrency: int) -> None:
        if not stage.cmd or stage.frozen:  # data that `dvc add` tracks
            self._complete(stage, changed=bool(stage.reproduce()))
        elif not stage.changed():
            self._complete(stage, changed=False)
        else:
            with ExitStack() as claims:
                claims.enter_context(stages.claim(stage))
                if stages.begin(stage):
                    say(f"Running stage '{stage.addressing}'")
                    task = stages.task_for(
                        stage, self._earlier(stage) if self._executor.sends_files else None, concurrency
                    )
                    self._running[pool.submit(self._executor.run, task)] = stage, claims.pop_all()
                    return
            stages.record(stage)
            self._complete(stage, changed=True)

    def _finish(self, future: "Future[Outcome]") -> None:
        stage, claims = self._running.pop(future)
        claims.close()
        outcome = future.result()
        if outcome.printed:
            lines = outcome.printed.rstrip().splitlines()
            say("\n".join([f"{stage.addressing}:", *lines] if self._executor.slots > 1 else lines))
        if outcome.code:
            self._failures[stage.addressing] = outcome.code
        else:
            stages.record(stage)
            self._complete(stage, changed=True)

    def _complete(self, stage: Any, changed: bool) -> None:
        self._order.done(stage)
        self._done.add(stage)
        if changed:
            self._unwritten.append(stage)
