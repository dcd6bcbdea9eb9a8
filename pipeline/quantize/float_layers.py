"""Which of the layers that could be int8 stay in float."""

import re
from collections.abc import Collection

from paritygate.pipeline.backends.int8 import Decisions

TOO_NOISY = 0.03
MAX_FLOAT_SHARE = 0.08  # of the weights, which makes the file 2% of fp32's size larger
MAX_FLOAT_LAYERS = 0.2  # as a share of all, since the small layers at a large resolution take much of the time


def without_float_layers(possible: Decisions, keep_float: Collection[str]) -> Decisions:
    """Takes `keep_float` out of the possible int8 layers, and the noisiest too, as far as that costs little."""
    # A repair names the nodes that it writes after the one that they replace.
    is_kept = re.compile(rf"(?:{'|'.join(map(re.escape, keep_float))})(?:_[A-Z][A-Za-z]*\d+)*").fullmatch
    layers = possible.layers
    room, too_noisy = MAX_FLOAT_SHARE * sum(layer.levels.size for layer in layers), list[str]()
    for layer in sorted(layers, key=lambda layer: -layer.noise):
        if layer.noise > TOO_NOISY and layer.levels.size <= room and len(too_noisy) < MAX_FLOAT_LAYERS * len(layers):
            room -= layer.levels.size
            too_noisy.append(layer.node)
    return Decisions(
        layers=[layer for layer in layers if layer.node not in too_noisy and not is_kept(layer.node)],
        tables={node: one for node, one in possible.tables.items() if not is_kept(node)},
        too_noisy=[node for node in too_noisy if not is_kept(node)],
    )
