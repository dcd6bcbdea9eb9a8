"""One row of a report: a gate, and its verdict if it has run."""

from dataclasses import dataclass
from typing import Literal

from paritygate.schemas.verdict import Verdict


@dataclass(frozen=True)
class GateState:
    name: str
    verdict: Verdict | None
    is_part: bool = False

    @property
    def parts(self) -> list["GateState"]:
        own = self.verdict.parts if self.verdict else {}
        return [GateState(f"{self.name}: {name}", verdict, True) for name, verdict in own.items()]

    @property
    def status(self) -> Literal["passed", "failed", "not run"]:
        return "not run" if self.verdict is None else "passed" if self.verdict.passed else "failed"
