"""The search of `tune`: the best calibration method, then the fewest float layers that pass with a margin."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from paritygate.pipeline._support.progress import say
from paritygate.pipeline.backends.base import Backend
from paritygate.pipeline.quantize.ranking import RankedLayer
from paritygate.pipeline.quantize.results import Result, limit_use_of

GOAL = 0.85  # the share of each limit that may be used; it is below 1 since the gate has other samples
CONFIRMATIONS = 3
RANKING_SHARE, METHODS_SHARE = 0.3, 0.15  # of the budget
MAX_FLOAT_SHARE = 0.75  # of the weights; past it the build is int8 in name only
MAX_PRUNED = 6
FAR_OFF = 3.0  # times the limits


@dataclass(frozen=True)
class Tuning:
    """The build as it was, the one that passes if any was found, and the closest to passing."""

    before: Result
    after: Result | None  # None if nothing within the budget passes
    closest: Result
    tried: Sequence[Result] = ()
    ran_out_of_time: bool = False


class Builds(Protocol):
    """What the search asks of one int8 target."""

    backend: Backend
    methods: Sequence[str]  # that the target can use, the cheapest to run first
    seconds: float  # that the latest build took

    def attempt(self, method: str, keep_float: list[str], on_gate: bool = False) -> Result:
        """Builds it, and judges it on the search's samples; with `on_gate`, on the gate's too."""

    def rank(self, plain: Result, deadline: float) -> list[RankedLayer]:
        """Its layers, those most worth keeping in float first. `plain` is the build that keeps none."""


class Search:
    """Tries builds until one passes or `deadline`, a time on the monotonic clock, has come."""

    def __init__(self, builds: Builds, deadline: float) -> None:
        self._builds, self._deadline = builds, deadline
        self._tried: dict[tuple[str, ...], Result] = {}

    def run(self, method: str, keep_float: list[str]) -> Tuning:
        builds, budget = self._builds, self._deadline - time.monotonic()
        before = self._tried[method, *keep_float] = builds.attempt(method, keep_float, on_gate=True)
        if before.gate and before.gate.passed:
            return Tuning(before, before, before)
        method = self._best_method(method, time.monotonic() + METHODS_SHARE * budget)
        if not self._attempt(method, []).size:
            return Tuning(before, None, before)
        layers = self._ranked(self._attempt(method, []), time.monotonic() + RANKING_SHARE * budget)
        goal, failed = GOAL, before
        for _ in range(CONFIRMATIONS):
            if failed.gate and failed.limit_use < 1:  # the search's samples are the easier ones, so it must aim lower
                goal = min(goal, GOAL * failed.limit_use / limit_use_of(failed.gate))
            if (found := self._fewest(method, layers, goal)) is None:
                break
            if found.keep_float != failed.keep_float or found.method != failed.method:
                failed = builds.attempt(found.method, found.keep_float, on_gate=True)
            if failed.gate and failed.gate.passed:
                return Tuning(before, failed, failed)
            if not self._has_time():
                break
        tried = list(self._tried.values())
        return Tuning(before, None, min(tried, key=lambda result: result.limit_use), tried, not self._has_time())

    def _has_time(self) -> bool:
        """Whether there is time for one more build, and for the one that confirms it."""
        return time.monotonic() + 2.5 * self._builds.seconds < self._deadline

    def _attempt(self, method: str, layers: list[RankedLayer]) -> Result:
        nodes = [node for layer in layers for node in layer.nodes]
        if (method, *nodes) not in self._tried:
            self._tried[method, *nodes] = self._builds.attempt(method, nodes)
        return self._tried[method, *nodes]

    def _best_method(self, current: str, until: float) -> str:
        """Tries the other methods until that time, and takes the first that meets the goal, or else the most exact.

        One that is much slower to build must be clearly better, since later builds pay for it.
        """
        backend, usual = self._builds.backend, self._builds.seconds
        limit_uses = {current: self._attempt(current, []).limit_use}
        for method in self._builds.methods:
            cost = backend.method_costs.get(method, 1.0) / backend.method_costs.get(current, 1.0)
            if method not in limit_uses and (time.monotonic() + cost * usual < until or not usual):
                limit_uses[method] = self._attempt(method, []).limit_use * (1.3 if cost > 2 else 1.05)
                if limit_uses[method] <= GOAL < limit_uses[current]:
                    break
            elif method not in limit_uses:
                say(f"  {method}: not tried; it needs a larger --budget")
        best = min(limit_uses, key=limit_uses.__getitem__)
        self._builds.seconds = usual if best == current else self._builds.seconds
        return best

    def _ranked(self, plain: Result, until: float) -> list[RankedLayer]:
        layers = self._builds.rank(plain, until)
        say("  Most harmed by int8: " + ", ".join(f"{one.nodes[0]} ({one.harm:.0%})" for one in layers[:5]))
        affordable, share = [], 0.0
        for layer in layers:
            if share + layer.share <= MAX_FLOAT_SHARE:
                affordable.append(layer)
                share += layer.share
        return affordable

    def _fewest(self, method: str, layers: list[RankedLayer], goal: float) -> Result | None:
        """The build with the fewest float layers that uses at most `goal` of the limits.

        It doubles their number until the goal is met, bisects back, and then drops those that do not matter.
        """

        def enough(kept: list[RankedLayer]) -> bool:
            result = self._attempt(method, kept)
            return result.limit_use <= goal and result.use_with_ties <= GOAL

        too_few, count = -1, 0
        while not enough(layers[:count]):
            if count == len(layers) or not self._has_time():  # settle for less: near-ties may be out of reach
                passing = [result for result in self._tried.values() if result.limit_use <= 1 and not result.gate]
                return min(passing, key=lambda one: (max(one.limit_use, goal), len(one.keep_float)), default=None)
            far = self._attempt(method, layers[:count]).limit_use > FAR_OFF
            too_few, count = count, min(max((4 if far else 2) * count, 1), len(layers))
        while count - too_few > 1 and self._has_time():
            middle = (count + too_few) // 2
            too_few, count = (too_few, middle) if enough(layers[:middle]) else (middle, count)
        kept = layers[:count]
        for layer in kept[-2::-1] if count <= MAX_PRUNED else ():
            if self._has_time() and enough(without := [other for other in kept if other is not layer]):
                kept = without
        return self._attempt(method, kept)
