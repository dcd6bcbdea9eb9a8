"""Warning of what the export gate's scan found beyond fp16's range."""

from paritygate.pipeline.arrays import FP16_MAX
from paritygate.pipeline.errors import some
from paritygate.pipeline.files import read_json
from paritygate.pipeline.layout import ModelPaths
from paritygate.schemas.records import Ranges

_EFFECT = "A device that computes in fp16 overflows there, even if this host does not."


def range_warnings(paths: ModelPaths, precision: str) -> list[str]:
    if precision != "fp16" or not paths.ranges.exists():
        return []
    ranges = read_json(paths.ranges, Ranges)
    return [
        f"{what} pass fp16's {FP16_MAX} in "
        f"{some([f'{node} ({peak:.3g})' for node, peak in found.items()], 3)}. {_EFFECT}"
        for what, found in (("Constants", ranges.constants), ("Activations", ranges.activations))
        if found
    ]
