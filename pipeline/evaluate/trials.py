"""One judged run of a model in one place, and the rule that settles which of several decide."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from paritygate.pipeline._support.arrays import Arrays, select
from paritygate.pipeline.evaluate.drivers.base import Answers, Driver
from paritygate.pipeline.gate.arm_limits import for_the_hardest
from paritygate.pipeline.gate.runs import has_wrong_outputs
from paritygate.pipeline.places.base import Authority, Place
from paritygate.schemas.limits import Limits
from paritygate.schemas.records import Recording
from paritygate.schemas.verdict import Run


@dataclass
class Trial:
    """`run` is what a verdict shows of it. The rest is what a diagnosis, a repair or a later gate needs."""

    place: Place
    driver: Driver
    recording: Recording
    answers: Answers
    limits: Limits
    run: Run
    file: Path | None = None  # that holds the outputs, if they were not recorded before

    @property
    def indices(self) -> list[int]:
        return self.recording.samples

    @property
    def outputs(self) -> Sequence[Arrays]:
        return self.answers.outputs

    @property
    def is_wrong(self) -> bool:
        """Whether it gave wrong outputs. A trial also fails by crashing, by its metric, or by being too slow."""
        return not self.recording.crash and has_wrong_outputs(self.run)

    @property
    def is_estimate(self) -> bool:
        return self.place.authority is Authority.ESTIMATE

    @cached_property
    def errors(self) -> dict[int, float]:
        """Each sample's error. It is infinite if the run broke off."""
        if not self.outputs:
            return dict.fromkeys(self.indices, math.inf)
        return self.driver.errors(self.answers.settled or self.outputs, self.indices, self.limits)

    def passes_on(self, indices: Collection[int]) -> bool:
        """Whether its outputs for just those samples are within the limits."""
        if not (own := self.driver.judgeable([index for index in self.indices if index in indices])):
            return not indices
        position = {index: at for at, index in enumerate(self.indices)}
        outputs = select(self.answers.settled or self.outputs, [position[index] for index in own])
        return self.driver.judge(outputs, own, for_the_hardest(self.limits, len(own), len(self.indices))).passed


class Ruling(Enum):
    """What becomes of an estimate that has failed."""

    STANDS = auto()
    SUPERSEDED = auto()  # a phone's CPU has failed too, has run every sample, or has given its own metric
    OVERRULED = auto()  # a phone's CPU is right on all the samples that it fails
    CONTRADICTED = auto()  # a phone's CPU is right on some of them, and has not run the others


def ruling_on(estimate: Trial, trials: Sequence[Trial]) -> Ruling:
    """The screen decides only where no phone's CPU has run, and only if such a CPU does not contradict it."""
    phones = [one for one in trials if one.recording.in_fp16 and one.place.authority is Authority.PHONE]
    whole = [one for one in phones if one.recording.layers is None and one.recording.share == 1]
    ran = {index for one in whole for index in one.indices}
    if not estimate.outputs:
        return Ruling.SUPERSEDED if ran.issuperset(estimate.indices) else Ruling.STANDS
    if not all(one.run.passed for one in phones) or (whole and not estimate.is_wrong):
        return Ruling.SUPERSEDED
    if whole and estimate.passes_on(set(estimate.indices) - ran):
        return Ruling.OVERRULED
    return Ruling.CONTRADICTED if whole and not estimate.passes_on(ran) else Ruling.STANDS
