"""An image or audio in 8 or 16 bits is rounded at the end, so the least noise moves some of its values by 1."""

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances.base import Allowance, Errors


def forgives(errors: Errors) -> Array | None:
    return None if errors.expected.dtype.kind == "f" else errors.found.clip(-1, 1)


RULE = Allowance("integer_rounding", "integer pixels or audio values whose error was counted less 1", Errors, forgives)
