"""What Python reads out of tensors while a model is traced. A trace keeps the result and forgets the read."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class PythonRead:
    """A condition, a number or a list that Python took from a size or from the inputs' values."""

    line: str
    occurrence: int  # among the reads on that line
    value: Any = field(compare=False)  # None for the length of a table, which the model must stay within
    text: str  # the value for a message, and to compare it
    inputs: frozenset[str]  # whose values it depends on; none if it depends only on sizes
    margin: float | None = None  # of a condition on sizes: it changes where this passes zero
    is_periodic: bool = False  # it was computed from a remainder

    @property
    def key(self) -> tuple[str, int]:
        return self.line, self.occurrence


@dataclass(frozen=True)
class Effect:
    """With another value the trace differs. `weights` names the modules that only the other trace uses."""

    weights: list[str]
