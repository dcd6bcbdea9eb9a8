"""What a rule is, and the types of difference that rules are given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.boxes import Boxes
from paritygate.pipeline.gate.rows.list_cuts import Cuts, Noise
from paritygate.pipeline.gate.rows.sets import RowSet
from paritygate.pipeline.gate.sentinels import Sentinels
from paritygate.pipeline.gate.subject import Subject


@dataclass(frozen=True)
class Differences:
    found: Array  # true where the two sides differ and no earlier rule has forgiven it


DifferencesT = TypeVar("DifferencesT", bound=Differences)


@dataclass(frozen=True)
class Allowance(Generic[DifferencesT]):
    """`forgives` returns the part of `found` that it forgives, or None for nothing."""

    name: str
    description: str  # of the things that it counts
    takes: type[DifferencesT]
    forgives: Callable[[DifferencesT], Array | None]


@dataclass(frozen=True)
class Errors(Differences):
    """One sample's values. Here `found` is the candidate's less the reference's, and a rule returns an amount."""

    expected: Array
    subject: Subject


@dataclass(frozen=True)
class ChangedSentinels(Differences):
    """One sample's values that are a sentinel on either side."""

    expected: Array
    got: Array
    sentinels: Sentinels
    tolerance: float  # relative, within which two sentinels are the same
    margin: float  # `tie_margin`
    yardstick: float


@dataclass(frozen=True)
class ChangedDecisions(Differences):
    """One sample's decisions that were taken from scores."""

    near_tie: Array  # the reference's score is within `tie_margin` of deciding otherwise


@dataclass(frozen=True)
class ChangedIds(Differences):
    """One sample's class numbers, token ids or booleans."""

    expected: Array
    got: Array
    may_tie: Array  # in a build that knows the scores behind them, where those are near a tie; else everywhere
    are_ranked: bool  # each line lists the k best of something
    foreground: int  # how many are not background
    margin: float


@dataclass(frozen=True)
class LostIds(Differences):
    """The changed ids of a whole set that no rule forgave in their own sample."""

    limits: Mapping[str, float]


@dataclass(frozen=True)
class MovedRows(Differences):
    """One sample's rows whose partners stand in other places."""

    must_stay_sorted: bool
    disorder: float  # how far the candidate's scores are from being sorted
    noise: float  # how far noise moves them


@dataclass(frozen=True)
class ReplacedRows(Differences):
    """The rows of fixed-length tables whose partners are other things. Each array is tables × rows."""

    scores: Array
    got_scores: Array  # of the partners
    noise: Array  # in each table's lowest scores
    rows: RowSet
    margin: float


@dataclass(frozen=True)
class ChangedClasses(Differences):
    """The class numbers in one sample's rows of detections."""

    confident: Array  # the reference's row scores above the threshold


@dataclass(frozen=True)
class UnpairedRows(Differences):
    """The rows of one sample's list after NMS, `own`, that the other side's list lacks."""

    own: Boxes
    other: Boxes
    only_other: Array  # the rows that only `other` has
    width: float  # within which two scores tie
    cuts: Cuts
    noise: Noise


@dataclass(frozen=True)
class Gap(Differences):
    """The run of steps that only the longer of two outputs has. Steps lie along axis 0, and `found` is one value."""

    expected: Array
    steps: Array
    neighbours: list[Array]  # the steps on either side of the run
    frame: int  # the number of steps by which the reference's lengths differ, such as a vocoder's hop
    are_ids: bool
