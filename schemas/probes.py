"""What the probes have shown of a graph or a build. Private."""

from paritygate.schemas._base import Schema
from paritygate.schemas.params import Size
from paritygate.schemas.verdict import Cause


class Span(Schema):
    """Offsets from the first sample's size. An offset of n adds n times `direction` to it."""

    direction: Size  # one dimension, or several that can only change together
    low: int = 0
    high: int = 0  # the largest that was tried
    limit: int | None = 0  # the largest that is accepted; None if there is no such
    step: int = 1
    remainders: list[int] = [0]
    marks: list[int] = []  # around which a condition in the model's code changes


class Domain(Schema):
    """The sizes that any offsets of its spans give together."""

    base: Size = {}
    spans: list[Span] = []
    sums: dict[str, list[str]] = {}  # by dimension, those whose sum it follows in every sample
    is_tied: bool = False  # it holds only sizes that keep to those sums


class Probed(Schema):
    domain: Domain = Domain()
    values: dict[str, tuple[int, int]] = {}  # as in the contract
    count: int = 0  # of the probes that ran
    narrowed: list[Cause] = []  # why it accepts less than its source does
    limited: list[Cause] = []  # why it ends at a size beyond which it could not be tried
    causes: list[Cause] = []  # that block it

    @property
    def is_whole(self) -> bool:
        return not self.narrowed and not self.causes
