"""Running probes through a source that is right and through a candidate, and judging them as the gate does."""

import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.errors import TimedOut, ToolError, Unavailable, UserError
from paritygate.pipeline.gate.limits import limits_of
from paritygate.pipeline.gate.profile import SPREAD_FLOOR
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.runs import errors_by_sample
from paritygate.pipeline.model.reference import difference
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.probes.inputs import ProbeInputs
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Output, Size

DRAWS = 4  # of a probe that fails at first. A tie may spoil one or two, and a frozen size spoils all
ABOVE_USUAL = 3  # times the error at the first sample's size, which the gate itself holds to the user's limits
MOST_ERROR = 0.1  # that this may allow
_CRASH = "it fails to run"


class Loaded:
    """A model that is loaded when it is first needed, and again after it has crashed."""

    def __init__(self, opener: Callable[[], AbstractContextManager[Session[Any]]]) -> None:
        self._opener, self._held = opener, ExitStack()
        self._session: Session[Any] | None = None

    @contextmanager
    def trying(self) -> Iterator[Session[Any]]:
        """Ends the block early if the model refuses an input or crashes on it."""
        session = self._session = self._session or self._held.enter_context(self._opener())
        try:
            yield session
        except (TimedOut, Unavailable):
            raise
        except UserError:
            pass
        except ToolError:
            self.__exit__()

    def run(self, inputs: Arrays) -> Arrays | None:
        with self.trying() as session:
            return session.run(inputs)
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._session = None
        self._held.close()


class Prober:
    """A probe that the source refuses, or for which it gives NaN, is not judged."""

    def __init__(
        self,
        inputs: ProbeInputs,
        base: Size,
        source: Loaded,
        candidate: Loaded,
        limits: Limits,
        kinds: Mapping[str, Output] | None = None,
    ) -> None:
        self.inputs, self._base, self._source, self._candidate = inputs, base, source, candidate
        self._limits, self._kinds, self.count = limits_of(limits, ""), kinds, 0
        self._faults: dict[tuple[tuple[str, int], ...], str | None] = {}

    def holds(self, size: Size) -> bool:
        return not self.fault_at(size)

    def fault_at(self, size: Size) -> str | None:
        if (key := tuple(size.items())) not in self._faults:
            self._faults[key] = self.fault(partial(self.inputs.at, size))
        return self._faults[key]

    def is_right_on(self, inputs: Arrays) -> bool | None:
        """None if the inputs cannot be judged."""
        before, fault = self.count, self.fault(lambda _: inputs, draws=1)
        return not fault if self.count > before else None

    def forget(self) -> None:
        self._faults.clear()

    @property
    def faults(self) -> list[tuple[Size, str]]:
        """Each size that has failed so far, and how."""
        return [(dict(key), fault) for key, fault in self._faults.items() if fault]

    def fault(self, draw: Callable[[int], Arrays], draws: int = DRAWS, is_like_samples: bool = False) -> str | None:
        """How the candidate fails on such inputs, if it does. At the samples' own size, int8 is allowed less."""
        names = ["max_sample_error", *["max_outlier_error"] * is_like_samples]
        limit = min(self._limits.get(name, math.inf) for name in names)
        if not (pair := self._both(draw(0))):
            return None
        self.count += 1
        expected, got = pair
        if got is None:
            return _CRASH
        is_finite = all(
            np.isfinite(one[np.isfinite(expected[name])]).all()
            for name, one in got.items()
            if one.shape == expected[name].shape
        )
        if is_finite and not difference(expected, got, SPREAD_FLOOR * limit):
            return None
        error = self._error([pair, *filter(None, (self._both(draw(number)) for number in range(1, draws)))])
        if error <= limit or (math.isfinite(error) and error <= min(ABOVE_USUAL * self.usual_error, MOST_ERROR)):
            return None
        if name := next((name for name, one in expected.items() if one.shape != got[name].shape), None):
            return f'output "{name}" has shape {list(got[name].shape)} in place of {list(expected[name].shape)}'
        return f"its error is {error:.2g}" if math.isfinite(error) else "it gives values that are not finite"

    @cached_property
    def usual_error(self) -> float:
        pairs = (self._both(self.inputs.at(self._base, number)) for number in range(DRAWS))
        return self._error(list(filter(None, pairs)))

    def _both(self, inputs: Arrays) -> tuple[Arrays, Arrays | None] | None:
        expected = self._source.run(inputs)
        if expected is None or any(np.isnan(one).any() for one in expected.values()):
            return None
        return expected, self._candidate.run(inputs)

    def _error(self, pairs: Sequence[tuple[Arrays, Arrays | None]]) -> float:
        """That of a typical draw, on the yardstick of these draws alone."""
        indices, got = range(len(pairs)), [one or {} for _, one in pairs]
        if not any(one.size for expected, _ in pairs for one in expected.values()):
            return 0.0 if all(got) and not any(one.size for own in got for one in own.values()) else math.inf
        reference = Reference([expected for expected, _ in pairs], indices, ["a probe"] * len(pairs), self._kinds)
        with np.errstate(all="ignore"):
            return statistics.median_low(errors_by_sample([reference], got, indices).values())
