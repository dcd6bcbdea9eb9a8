"""In a detection below the threshold every class scores next to nothing, so the best of them is a near-tie."""

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances.base import Allowance, ChangedClasses


def forgives(changes: ChangedClasses) -> Array:
    return ~changes.confident


RULE = Allowance("faint_class", "classes that changed in detections below the threshold", ChangedClasses, forgives)
