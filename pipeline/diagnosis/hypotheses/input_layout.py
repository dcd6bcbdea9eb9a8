"""The input's bytes are read in another order of axes."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline.diagnosis.case import Case, on_input
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.pipeline.diagnosis.rearranged import try_changes

_ORDERS = {"HWC": (0, 2, 3, 1), "WCH": (0, 3, 1, 2), "WHC": (0, 3, 2, 1), "HCW": (0, 2, 1, 3)}


def test(case: Case) -> Iterator[Finding]:
    for port in case.images:
        fix = "Give the input in the layout that the manifest lists for the target."
        for name, order in _ORDERS.items():
            for mix_up, misread in (f"{name} bytes are read as CHW", _stored), (f"CHW bytes are read as {name}", _read):
                change = on_input(port, partial(misread, order=order))
                yield from try_changes(case, [change], "input_layout", f'Input "{port.name}": {mix_up}.', fix)
            if port.layout == "nhwc":
                change = partial(_stored_nhwc, name=port.name, order=order)
                message = f'Input "{port.name}": its NHWC bytes are read with the axes in the order {list(order)}.'
                yield from try_changes(case, [change], "input_layout", message, fix)


def _stored(image: Array, order: tuple[int, ...]) -> Array:
    return image.transpose(order).reshape(image.shape)


def _read(image: Array, order: tuple[int, ...]) -> Array:
    return image.reshape([image.shape[axis] for axis in order]).transpose(np.argsort(order))


def _stored_nhwc(sample: Arrays, name: str, order: tuple[int, ...]) -> Arrays:
    return sample | {name: _stored(sample[name], order)}
