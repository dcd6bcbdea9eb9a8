"""What the reports say about one model: its gates in order, each with its state."""

from dataclasses import dataclass
from typing import Literal

from paritygate.pipeline.files import read_json
from paritygate.pipeline.layout import ModelPaths, job_file
from paritygate.pipeline.receipts import verdict_is_current
from paritygate.schemas.jobs import ReleaseJob
from paritygate.schemas.verdict import Verdict


@dataclass(frozen=True)
class GateState:
    name: str
    verdict: Verdict | None

    @property
    def status(self) -> Literal["passed", "failed", "not run"]:
        return "not run" if self.verdict is None else "passed" if self.verdict.passed else "failed"


def gate_states(model: str) -> list[GateState]:
    """DVC keeps later stages' old verdicts after a failure. Those count as not run."""
    paths, states = ModelPaths(model), list[GateState]()
    targets = read_json(job_file("release", model), ReleaseJob).targets
    for name, step in [
        ("export", paths.export),
        ("simplify", paths.simplify),
        *((t, paths.target(t)) for t in targets),
    ]:
        blocked = any(state.status != "passed" for state in states[:2])
        current = not blocked and verdict_is_current(step)
        states.append(GateState(name, read_json(step.verdict, Verdict) if current else None))
    return states
