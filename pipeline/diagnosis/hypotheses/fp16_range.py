"""A value is too large or too small for fp16, or fp16's eleven bits are too few for it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from paritygate.pipeline._support.arrays import (
    FP16_MAX,
    FP16_SMALLEST_NORMAL,
    Array,
    finite_peak,
    in_fp16,
    relative_error,
)
from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline.backends.base import LayerError
from paritygate.pipeline.backends.onnx.sessions import open_onnx, open_rounded
from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.pipeline.gate.runs import errors_by_sample
from paritygate.pipeline.passes.node_names import before_repairs, module_of
from paritygate.pipeline.places.blobs import Blob
from paritygate.schemas.verdict import Cause

BROKEN = 0.02  # of a tensor's size; rounding alone gives a fortieth of that
_RUINED = 0.5  # as by an infinity within the layer, even if it is divided by afterwards
_MANY = 0.01  # of a tensor's values
_MAY_ADD_UP = 16  # values from which a sum of squares, or a long one, can pass fp16's range


@dataclass(frozen=True)
class _BrokenLayer:
    layer: str
    node: str | None
    inputs: Sequence[Array]  # in fp32, with the constants where they are known
    output: Array
    got: float  # its relative error


def test(case: Case) -> Iterator[Finding]:
    if not (lab := case.lab) or not (trials := lab.fp16):
        return
    graph, index = trials.graph(), case.chosen[0]
    sample = lab.samples[index]
    with (
        open_onnx(graph, lab.interface, lab.workspace) as plain,
        open_rounded(graph, lab.interface, lab.workspace) as half,
    ):
        blobs, (rounded, outputs) = plain.trace(sample)[0], half.trace(sample)
        error, suspect = errors_by_sample([case.reference], [outputs], [index])[index], None
        if error > max(case.scales.noise(), 0.25 * min(case.errors[case.positions[0]], 1)):
            suspect = _worst_when_rounded(
                blobs, rounded, [port.runtime_name for port in lab.interface.outputs], plain.remote.constants()
            )
    inside = not suspect
    if inside and trials.layer_errors:
        with suppress(ToolError):
            suspect = _worst_on_device(trials.layer_errors(sample), blobs)
    if suspect:
        yield Finding(_cause(suspect, case.reference.labels[index], trials.fix, inside))
    elif trials.is_the_only_suspect:
        message = "It is right in fp32 arithmetic. In fp16 no one layer breaks, but their rounding adds up."
        yield Finding(Cause(kind="quantization", message=message, fix=trials.fix))


def _worst_on_device(layers: list[LayerError], blobs: list[Blob]) -> _BrokenLayer | None:
    """The first layer whose error on the device is at least half of the worst layer's."""
    worst = min(max((one.error for one in layers), default=0), 1)
    first = next((one for one in layers if one.error >= worst / 2 > BROKEN / 2), None)
    if not first:
        return None
    return _BrokenLayer(first.layer, _node_of(first.output, blobs), first.inputs, first.output, first.error)


def _worst_when_rounded(
    blobs: list[Blob], rounded: list[Blob], outputs: list[str], constants: dict[str, list[Array]]
) -> _BrokenLayer | None:
    """The layer where the error starts when each tensor is rounded to fp16.

    It follows broken inputs back from the worst output, so that a harmless overflow is not blamed.
    """
    floats = {one.name: one for one in blobs if one.value.dtype == np.float32}
    got = {one.name: one.value for one in rounded}
    errors = {name: relative_error(one.value, in_fp16(got[name])) for name, one in floats.items() if name in got}
    blob, names = None, outputs
    while broken := [name for name in names if errors.get(name, 0) > BROKEN]:
        blob = floats[max(broken, key=errors.__getitem__)]
        names = list(blob.inputs or ())
    if blob is None:
        return None
    inputs = [floats[name].value for name in names if name in floats] + constants.get(blob.layer, [])
    return _BrokenLayer(blob.layer, None if blob.type == "Input" else blob.layer, inputs, blob.value, errors[blob.name])


def _node_of(value: Array, blobs: list[Blob]) -> str | None:
    alike = (one for one in blobs if one.value.size == value.size and one.value.dtype == value.dtype)
    return next((one.layer for one in alike if relative_error(one.value, value) < BROKEN / 4), None)


def _cause(suspect: _BrokenLayer, sample: str, fix: str, inside: bool) -> Cause:
    """Names the fault of a broken layer. `inside` means that rounding its tensors is harmless, so its sums fail."""
    tensors = [one for one in (*suspect.inputs, suspect.output) if one.dtype == np.float32]
    peak = max(map(finite_peak, tensors), default=0)
    least = min((float(np.abs(one[one != 0]).min(initial=1)) for one in tensors), default=1)
    smallest_peak = min(filter(None, map(finite_peak, tensors)), default=1)
    # Any large tensor has a few tiny values, and a softmax's output has many. They explain only a ruined result.
    subnormal = (np.mean((one != 0) & (np.abs(one) < FP16_SMALLEST_NORMAL)) for one in suspect.inputs if one.size)
    matter = suspect.got > _RUINED or max(subnormal, default=0) > _MANY
    effect = f"is off by {suspect.got:.0%}" if np.isfinite(suspect.got) else "gives NaN or infinity"
    if peak > FP16_MAX:
        kind, why = "fp16_overflow", f"Its values reach {peak:.3g}, and fp16 ends at {FP16_MAX}."
    elif inside and peak > _MAY_ADD_UP and suspect.got > _RUINED:
        kind, why = "fp16_overflow", f"Its values reach {peak:.3g}, and its sums pass what fp16 can hold."
    elif smallest_peak < FP16_SMALLEST_NORMAL ** (0.5 if inside else 1) or (
        least < FP16_SMALLEST_NORMAL and matter and not (inside and np.isfinite(suspect.got))
    ):
        kind = "fp16_underflow"
        why = f"Its values go down to {least:.3g}, and fp16 loses digits below {FP16_SMALLEST_NORMAL:.2g}."
    else:
        kind = "quantization"
        why = f"Its values reach {peak:.3g}, and fp16's eleven bits are too few for what it does with them."
    node = suspect.node and before_repairs(suspect.node)
    message = f"In fp16, {node or suspect.layer} {effect} on {sample}. {why}"
    return Cause(kind=kind, message=message, fix=fix, layer=suspect.layer, node=node, module=module_of(node))
