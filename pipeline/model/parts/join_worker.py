"""Runs the user's `join` function, in a child process. It waits at each call of a part, which the parent computes."""

import random
import threading
from copy import deepcopy
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.user_code.loading import UserCodeWorker, blaming_user, load_function
from paritygate.pipeline.runtime.join_calls import as_answers, as_argument, call_join
from paritygate.schemas.jobs import ExportJob


class Worker(UserCodeWorker):
    """`begin` and `resume` give the next thing that the function does: a part's name and arguments, or its answers."""

    def load(self, job: ExportJob) -> None:
        assert job.join
        self._job, self._function = job, load_function(job.join, job.code)

    def begin(self, inputs: Arrays, label: str) -> Any:
        self._asked, self._given = SimpleQueue[Any](), SimpleQueue[Any]()
        random.seed(0)  # so that both sides get any noise alike
        np.random.seed(0)
        threading.Thread(target=self._join, args=(inputs, label), daemon=True).start()
        return self._next()

    def resume(self, result: Any) -> Any:
        self._given.put(result)
        return self._next()

    def _next(self) -> Any:
        if isinstance(asked := self._asked.get(), Exception):
            raise asked
        return asked

    def _join(self, inputs: Arrays, label: str) -> None:
        job, turn = self._job, threading.Lock()
        parts = {name: partial(self._call, turn, name) for name in job.parts}
        keywords = parts | deepcopy(job.join_args)  # the function may change them, and run.py starts afresh
        try:
            with blaming_user(f"join: {job.join} failed on {label}"):
                self._asked.put(as_answers(call_join(self._function, inputs, keywords), job.outputs))
        except Exception as error:
            self._asked.put(error)

    def _call(self, turn: threading.Lock, part: str, /, *given: Any, **keywords: Any) -> Any:
        call = part, list(map(as_argument, given)), {name: as_argument(one) for name, one in keywords.items()}
        with turn:  # the function may have threads of its own
            self._asked.put(call)
            return self._given.get()
