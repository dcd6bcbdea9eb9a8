"""Running the user's `join` function on any set of parts, and making arrays of its answers."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.user_code.loading import user_child
from paritygate.pipeline.data.samples import ASSETS, Samples
from paritygate.pipeline.gate.texts import as_codes
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.runtime.tokens import TOKENIZER, Tokens
from paritygate.schemas.jobs import ExportJob
from paritygate.schemas.ports import Port

if TYPE_CHECKING:
    from paritygate.pipeline.model.parts.join_worker import Worker

NamedAnswers = dict[str, Any]  # an array or a text, by name
Parts = Callable[[str, list[Any], Arrays], Any]  # from a part's name and its arguments to what it returns


class JoinFailed(ToolError):
    """The function has failed, or has not ended, on what converted parts gave it."""


class Endless(Exception):
    """The function has called its parts more often than it may."""


class Joiner:
    """The function, loaded in a child process."""

    def __init__(self, job: ExportJob, samples: Samples, workspace: Workspace) -> None:
        self.child: Child[Worker] = user_child("join", f"{__package__}.join_worker", workspace, job.env)
        self._samples = samples
        with Session.starting(self.child):
            self.child.remote.load(job)

    def run(self, index: int, parts: Parts, most_calls: int) -> NamedAnswers:
        asked = self.child.remote.begin(self._samples.tensors(index), self._samples.labels[index])
        for _ in range(most_calls + 1):
            if isinstance(asked, dict):
                return asked
            asked = self.child.remote.resume(parts(*asked))
        raise Endless(f"`join` does not end on {self._samples.labels[index]} within {most_calls:,} calls of its parts")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.child.close()


class TextOutputs:
    """The outputs that are compared as text, each with the length that it is stored at."""

    def __init__(self, samples: Samples, lengths: Mapping[str, int]) -> None:
        self._tokenizer, self.lengths = samples.folder / ASSETS / TOKENIZER, lengths

    @classmethod
    def of_ports(cls, samples: Samples, ports: Iterable[Port], texts: Collection[str]) -> Self:
        return cls(samples, {port.name: int(port.shape[0]) for port in ports if port.name in texts})

    @cached_property
    def _tokens(self) -> Tokens | None:
        return Tokens(self._tokenizer) if self._tokenizer.exists() else None

    def text(self, answer: Any) -> str:
        """Tokens are decoded by the model's tokenizer, if it has one."""
        if isinstance(answer, str):
            return answer
        numbers = answer.ravel().astype(int).tolist()
        if self._tokens and min(numbers, default=0) >= 0:
            return str(self._tokens.tokenizer.decode(numbers)).strip()
        return " ".join(map(str, numbers))

    def arrays(self, answers: NamedAnswers) -> Arrays:
        return {
            name: as_codes(self.text(one), self.lengths[name]) if name in self.lengths else np.asarray(one)
            for name, one in answers.items()
        }
