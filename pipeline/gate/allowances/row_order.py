"""Detections may come in any order. Rows that are sorted by a score may swap only as far as its noise explains."""

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances.base import Allowance, MovedRows


def forgives(moved: MovedRows) -> Array | None:
    return None if moved.must_stay_sorted and moved.disorder > moved.noise else moved.found


RULE = Allowance("row_order", "rows that came in another order", MovedRows, forgives)
