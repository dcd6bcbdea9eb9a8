"""What a bundle's selftest expects at each step. It all comes from the Python that ships, and from the test vectors."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, column
from paritygate.pipeline.bundle.vectors import Vectors, vector_kinds, vector_limits
from paritygate.pipeline.cpp.literals import Code
from paritygate.pipeline.cpp.project import PHOTO, SelfTest
from paritygate.pipeline.gate.discrete import is_discrete
from paritygate.pipeline.gate.limits import limits_of
from paritygate.pipeline.gate.lists import Lists
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.places.cpu import host_is_arm
from paritygate.pipeline.runtime.answers import context_of, read_answers
from paritygate.pipeline.runtime.images import prepare_photo
from paritygate.pipeline.runtime.tensors import as_file_takes, with_tail
from paritygate.schemas.bundle import Bundle
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Output
from paritygate.schemas.ports import Resize

_VALUES_CHECKED = 96
_ANSWER_CHECKED = 1500  # characters of its JSON
_MASKED = 1e4  # as in comparing.cpp


def levels_allowed(resize: Resize) -> int:
    """How far a pixel of the C++ may be off. OpenCV's own depends on the CPU, but for nearest, and bilinear on x86."""
    is_exact = resize.antialias or resize.interpolation == "nearest"
    return 0 if is_exact or (resize.interpolation == "bilinear" and not host_is_arm()) else 2


def expected_results(
    bundle: Bundle, vectors: Vectors, kinds: Mapping[str, Output], limits: Limits, arm_limits: Limits | None
) -> SelfTest:
    """`limits` and `arm_limits` are the target's own, for real samples."""
    spec, photos = (
        bundle.model_dump(),
        {port.name: _made_up_photo(port.pixels.color) for port in bundle.inputs if port.pixels},
    )
    pixels = {
        port["name"]: prepare_photo(photos[port["name"]], port, spec) for port in spec["inputs"] if port["pixels"]
    }
    prepared = list(_prepared(bundle, pixels))
    if not vectors.inputs:
        return SelfTest(prepared)
    references, names = vectors.references(vector_kinds(bundle, kinds)), list(vectors.expected[0])
    yardsticks = {at: [one.profiles[name].yardstick for name in names] for one in references for at in one.indices}
    stored = [
        [[[np.dtype(one.dtype).str[1:], one.shape] for one in side] for side in (vector.inputs, vector.expected)]
        for vector in bundle.vectors
    ]
    both = vector_limits(bundle, limits, False), vector_limits(bundle, arm_limits or limits, True)
    held = [_limit(name, references[0], bundle, [limits_of(one, name) for one in both]) for name in names]
    inputs, outputs = (_first_call(side[0], bundle) for side in (vectors.inputs, vectors.expected))
    before_tail = bundle.tested.tail != bundle.tail
    outputs = with_tail(spec, outputs) if before_tail else outputs
    context = context_of(inputs, {}, spec)
    if photos:
        context = context_of(inputs | pixels, photos, spec)._replace(batch=context.batch)
    answers = read_answers({name: one.astype(np.float32) for name, one in outputs.items()}, spec, context)
    return SelfTest(
        prepared,
        [[*own, [float(f"{one:.4g}") for one in yardsticks[at]]] for at, own in enumerate(stored)],
        before_tail,
        held,
        [_mean_size(one) for one in outputs.values()] if before_tail else [],
        [_start_of(answers[port.name]) for port in bundle.interface.results],
    )


def _made_up_photo(color: str) -> Array:
    """As `made_up_photo` in comparing.cpp."""
    from PIL import Image

    y, x, channel = np.ogrid[: PHOTO["height"], : PHOTO["width"], :3]
    photo = Image.fromarray((x * x // 97 + y * (channel + 1) + (x ^ y) % 64 + 85 * channel).astype(np.uint8))
    return np.asarray(photo.convert("L") if color == "gray" else photo)


def _prepared(bundle: Bundle, pixels: Arrays) -> Iterator[dict[str, Any]]:
    def sampled(array: Array) -> list[float | int]:
        values = array.ravel()[np.arange(_VALUES_CHECKED) * PHOTO["step"] % array.size].tolist()
        return [float(f"{one:.6g}") if isinstance(one, float) else one for one in values]

    for at, port in enumerate(bundle.inputs):
        if port.pixels:
            own, levels = pixels[port.name], levels_allowed(port.pixels.resize)
            values = {"pixels": sampled(own), "fed": sampled(as_file_takes(own, port.model_dump()))}
            yield {"input": at, "shape": own.shape, "sum": float(own.sum()), "levels": levels} | values


def _limit(name: str, reference: Reference, bundle: Bundle, both: list[dict[str, float]]) -> list[Any]:
    """selftest has none of the gate's allowances, so where those would apply it takes a measure that needs none."""
    measure, axis, most = "values", -1, [one["max_error"] for one in both]
    kind = reference.kinds[name].kind if name in reference.kinds else "tensor"
    in_sets = (
        [] if bundle.state else [one.axis for rows in reference.row_sets for one in rows.members if one.output == name]
    )
    port = next(port for port in bundle.tested.results if port.name == name)
    is_fixed = not any(isinstance(length, str) for one in bundle.inputs for length in one.shape)
    varying = [at for at, length in enumerate(port.shape) if isinstance(length, str) and is_fixed and not bundle.state]
    if name in bundle.state.values():
        measure = "none"
    elif in_sets or varying:
        axis = (in_sets or varying)[0]
        measure = "rows" if in_sets or isinstance(reference.lists, Lists) else "start"
    elif is_discrete(kind, reference.profiles[name], column(reference.samples, name), []):
        measure, most = "numbers", [max(one["max_error"], 1 - one["min_agreement"]) for one in both]
    return [name, Code(f"Limit::Measure::{measure}"), axis, *(float(f"{one:.4g}") for one in most)]


def _first_call(arrays: Arrays, bundle: Bundle) -> Arrays:
    return {
        name: np.asarray(one[0]) if bundle.state and name not in bundle.state else one for name, one in arrays.items()
    }


def _mean_size(output: Array) -> float:
    sizes = np.abs(output.astype(np.float64))
    return float(f"{sizes[sizes < _MASKED].sum() / max(sizes.size, 1):.6g}")


def _start_of(answer: Any) -> str:
    """Its JSON up to a place where the C++ might spell it otherwise, and never to within a number."""
    text = "" if isinstance(answer, np.ndarray) else json.dumps(answer, ensure_ascii=False)
    start = text[:_ANSWER_CHECKED].partition("\\")[0].partition("NaN")[0]
    start = start if text.isascii() or not isinstance(answer, str) else start[:1]  # Python composes accents
    return text if start == text else start.rstrip("0123456789.e+-")
