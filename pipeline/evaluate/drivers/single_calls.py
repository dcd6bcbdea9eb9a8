"""The driver that calls one network once for each sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from paritygate.pipeline._support.arrays import Arrays, write_samples
from paritygate.pipeline.evaluate.budget import hardest_first
from paritygate.pipeline.evaluate.drivers.base import Answers, Driver, Loads
from paritygate.pipeline.gate.metrics.scoring import Scorer
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.runs import errors_by_sample, judge_run
from paritygate.pipeline.places.session import Session
from paritygate.schemas.jobs import ALONE
from paritygate.schemas.limits import Limits
from paritygate.schemas.records import Recording
from paritygate.schemas.verdict import Run


@dataclass
class SingleCalls(Driver):
    """`references` holds one for each size. For a stream or a part, the samples are calls that the reference made."""

    inputs: Sequence[Arrays]
    references: Sequence[Reference]
    scorer: Scorer | None = None

    scope = "samples"

    def run(self, sessions: Mapping[str, Session], recording: Recording, limits: Limits, file: Path) -> Answers:
        session = sessions[ALONE]
        outputs = write_samples(file, session.run_all(self.inputs, recording.samples, f"Running on {session.ran_on}"))
        return Answers(outputs, measured=session.measured())

    def judge(self, outputs: Sequence[Arrays], indices: Sequence[int], limits: Limits) -> Run:
        return judge_run(self.references, outputs, indices, limits)

    def errors(self, outputs: Sequence[Arrays], indices: Sequence[int], limits: Limits) -> dict[int, float]:
        return errors_by_sample(self.references, outputs, indices)

    def work(self, index: int, loads: Loads) -> float:
        return loads[ALONE][index].work

    def hardest_first(self, errors: Mapping[int, float], loads: Loads) -> list[int]:
        return hardest_first(errors, loads[ALONE])
