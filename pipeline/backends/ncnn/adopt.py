"""Working out how to feed a .param that was made elsewhere. The file says neither types nor batch axes."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from paritygate.pipeline._support.arrays import Arrays, rms
from paritygate.pipeline._support.errors import ToolError, UserError
from paritygate.pipeline.backends.adopting import Adoption, in_natural_order
from paritygate.pipeline.backends.ncnn.formats import Layer, read_param
from paritygate.pipeline.backends.ncnn.pnnx import NO_BATCH_AXIS
from paritygate.pipeline.places.session import Session
from paritygate.schemas.ports import Interface

Open = Callable[[list[Path], Interface], Session]


def adopt(adoption: Adoption, open_files: Open) -> Callable[[], Session]:
    """Tries each way of feeding the file on one sample, and returns what opens it in the best way."""
    files = [adoption.file, adoption.file.with_suffix(".bin")]
    if not files[1].is_file():
        raise UserError(f"{files[1]} does not exist. Put the weights beside {files[0].name}, under that name.")
    try:
        layers = read_param(files[0])
    except ValueError as error:
        raise UserError(f"{files[0]} is not an ncnn .param in text form: {error}.") from None
    used = {name for layer in layers for name in layer.inputs}
    inputs = _ordered([layer.outputs[0] for layer in layers if layer.type == "Input"])
    outputs = _ordered([name for layer in layers for name in layer.outputs if name not in used])
    tried, failures = [], []
    for batch_index in 0, NO_BATCH_AXIS:
        probing = adoption.probing(inputs, outputs)
        for port in probing.inputs:
            port.batch_index, port.dtype = batch_index, "int32" if _is_index(port.runtime_name, layers) else "float32"
        for port in probing.outputs:
            port.batch_index = 0
        try:
            with open_files(files, probing) as session:
                got = session.run(adoption.sample)
        except ToolError as error:
            failures.append(error)
            continue
        interface = adoption.paired(probing, got)
        for port in interface.outputs:
            if got[port.runtime_name].ndim > adoption.expected[port.name].ndim:
                port.batch_index = NO_BATCH_AXIS
        tried.append((_error(interface, got, adoption.expected), interface))
        if all(port.layout for port in probing.inputs):  # an image always goes in without its batch axis
            break
    if not tried:
        raise failures[0]
    return partial(open_files, files, min(tried, key=lambda one: one[0])[1])


def _ordered(names: list[str]) -> list[str]:
    return in_natural_order(names) if all(re.fullmatch(r"(in|out)\d+", name) for name in names) else names


def _is_index(blob: str, layers: list[Layer]) -> bool:
    users = [layer for layer in layers if blob in layer.inputs]
    copies = [name for layer in users if layer.type in ("Split", "Reshape") for name in layer.outputs]
    return any(layer.type == "Embed" for layer in users) or any(_is_index(name, layers) for name in copies)


def _error(interface: Interface, got: Arrays, expected: Arrays) -> float:
    pairs = [(got[port.runtime_name].ravel(), expected[port.name].ravel()) for port in interface.outputs]
    return sum(rms(one - other) if one.size == other.size else float("inf") for one, other in pairs)
