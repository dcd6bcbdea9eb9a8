"""Warning of what the export gate's scan found beyond fp16's range."""

from paritygate.pipeline._support.arrays import FP16_MAX
from paritygate.pipeline._support.errors import some
from paritygate.pipeline._support.files import read_json
from paritygate.pipeline.model.exported import Graph
from paritygate.schemas.records import Ranges

_EFFECT = "A device that computes in fp16 overflows there, even if this host does not."


def range_warnings(exported: Graph, precision: str) -> list[str]:
    """For an fp16 target, a warning that names the nodes whose constants or activations would overflow."""
    if precision != "fp16" or not exported.ranges.exists():
        return []
    ranges = read_json(exported.ranges, Ranges)
    return [
        f"{what} pass fp16's {FP16_MAX} in "
        f"{some([f'{node} ({peak:.3g})' for node, peak in found.items()], 3)}. {_EFFECT}"
        for what, found in (("Constants", ranges.constants), ("Activations", ranges.activations))
        if found
    ]
