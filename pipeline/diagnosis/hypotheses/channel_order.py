"""Red and blue are swapped."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.diagnosis.case import Case, on_input
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.pipeline.diagnosis.rearranged import try_changes
from paritygate.schemas.ports import Pixels


def test(case: Case) -> Iterator[Finding]:
    for port in case.images:
        if case.inputs[0][port.name].shape[3 if port.layout == "nhwc" else 1] != 3:
            continue
        changes = [on_input(port, lambda image: image[:, ::-1])]
        if port.pixels:
            changes.insert(0, on_input(port, partial(_reversed_as_pixels, recipe=port.pixels)))
        message = f'Input "{port.name}" is taken with red and blue swapped.'
        fix = f"The model takes {port.pixels.color if port.pixels else 'the other order'}; OpenCV decodes to bgr."
        yield from try_changes(case, changes, "channel_order", message, fix)


def _reversed_as_pixels(image: Array, recipe: Pixels) -> Array:
    mean, norm = (np.reshape(values, (3, 1, 1)) for values in (recipe.mean, recipe.norm))
    return ((image / norm + mean)[:, ::-1] - mean) * norm
