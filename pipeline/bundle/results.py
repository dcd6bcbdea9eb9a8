"""Reading the raw outputs that another device wrote for the test vectors, and naming the usual mistakes in them."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, rms
from paritygate.pipeline._support.errors import UserError
from paritygate.schemas.ports import Port
from paritygate.schemas.verdict import Cause

_FLOAT_BYTES = 4
_OTHER_TYPES = {8: "int64 or float64", 2: "float16 or int16", 1: "int8, uint8 or bool"}
_AS_FLOAT32 = "Convert each value to float32, whatever the output's type."
_BY_CHANNEL = "Copy it one channel at a time, with `mat.channel(c)`."
_CLEARLY_NEARER = 0.3


def read_results(folder: Path, ports: Sequence[Port], expected: Sequence[Arrays]) -> list[Arrays]:
    """`folder/N/output_K.bin` for each vector and port. It raises UserError for a file that is not raw float32."""
    return [
        {port.name: _read(folder / f"{number}/output_{at}.bin", port, own[port.name]) for at, port in enumerate(ports)}
        for number, own in enumerate(expected)
    ]


def _read(path: Path, port: Port, expected: Array) -> Array:
    if not path.is_file():
        raise UserError(f"{path} does not exist. Write a file for each vector and output, as the bundle's README says.")
    size, shape = path.stat().st_size, list(expected.shape)
    varying = [axis for axis, one in enumerate(port.shape) if isinstance(one, str)]
    if len(varying) == 1 and len(shape) == len(port.shape):  # a length that depends on the data may be another
        shape[varying[0]] = size // _FLOAT_BYTES // max(math.prod(shape[: varying[0]] + shape[varying[0] + 1 :]), 1)
    if size != (wanted := math.prod(shape) * _FLOAT_BYTES):
        why = " ".join(dict.fromkeys(_reasons_for(size, expected))) or "Write that."
        raise UserError(f"{path} has {size} bytes, but {list(expected.shape)} as raw float32 takes {wanted}. {why}")
    values = np.fromfile(path, "<f4")
    # As bits, any integer of a usual size is a subnormal float or, if it is negative, NaN.
    bits = values.view("<i4")
    if bits.any() and np.abs(bits.astype(np.int64)).max() < 2**23 and np.abs(expected).max(initial=0) > 1e-30:
        raise UserError(f"{path} holds integers, written as such. {_AS_FLOAT32}")
    return values.reshape(shape)


def _reasons_for(size: int, expected: Array) -> Iterator[str]:
    """What could give a file of that many bytes."""
    if expected.size and not size % expected.size and (named := _OTHER_TYPES.get(size // expected.size)):
        yield f"That fits values written as {named}. {_AS_FLOAT32}"
    if any(size == _FLOAT_BYTES * one.size for one in _with_padded_channels(expected)):
        yield f"That fits padded channels, as an ncnn Mat has up to its `cstep`. {_BY_CHANNEL}"
    for pack in (4, 8, 16) if expected.ndim > 2 and expected.size else ():
        if size == _FLOAT_BYTES * expected.size // expected.shape[1] * math.ceil(expected.shape[1] / pack) * pack:
            yield "That fits channels padded and packed, as in MNN's NC4HW4 or RKNN's NC1HWC2. Convert it to NCHW."


def _with_padded_channels(array: Array) -> Iterator[Array]:
    """The array as ncnn may hold it, with each channel on a boundary of 16 bytes, and NaN in the gaps."""
    for axes in range(1, array.ndim - 1) if array.size else ():
        channels = array.reshape(math.prod(array.shape[:axes]), -1).astype(np.float32)
        if len(channels) > 1 and (gap := -channels.shape[1] % 4):
            yield np.pad(channels, [(0, 0), (0, gap)], constant_values=np.nan).ravel()


def padding_cause(expected: Sequence[Arrays], got: Sequence[Arrays]) -> Cause | None:
    """The cause, if an output has the right length but was read across the padding between its channels."""
    for wanted, own in zip(expected, got, strict=True):
        for name, array in wanted.items():
            values = np.nan_to_num(own[name].ravel())
            for padded in _with_padded_channels(array) if array.size == values.size else ():
                known = ~np.isnan(padded := padded[: array.size])
                if rms((values - padded)[known]) < _CLEARLY_NEARER * rms((values - array.ravel())[known]):
                    message = f'Output "{name}" was read as one block, but its channels are padded up to `cstep`.'
                    return Cause(kind="output_layout", message=message, fix=_BY_CHANNEL)
    return None
