"""The application's own colour order or constants, under `app`, are not the model's."""

from collections.abc import Iterator

import numpy as np

from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding, stack
from paritygate.pipeline.diagnosis.wording import collapse, describe_constants
from paritygate.schemas.ports import Pixels
from paritygate.schemas.verdict import Cause


def test(case: Case) -> Iterator[Finding]:
    lab = case.lab
    if not lab or not lab.derived or not lab.candidate:
        return
    session, used = lab.candidate, lab.candidate.interface
    session.rebind(lab.derived)
    outputs = list(session.run_all(lab.samples, case.indices, "Trying the derived constants"))
    session.rebind(used)
    passes = case.passes(outputs)
    evidence = case.weigh(case.expected, stack(outputs[position] for position in case.positions))
    if not passes and not evidence:
        return
    result = "With these the gate passes." if passes else f"These mend most of it ({evidence})."
    for own, right in zip(used.inputs, lab.derived.inputs, strict=True):
        if not own.pixels or not right.pixels:
            continue
        key, fix = f"app.{own.name}", f"{describe_constants(right.pixels.mean, right.pixels.norm)}. {result}"
        reversed_too = own.pixels.color != right.pixels.color
        if not _same(own.pixels, right.pixels, 1) and not (reversed_too and _same(own.pixels, right.pixels, -1)):
            message = f"{key}: {_mistake(own.pixels, right.pixels)}{collapse(case)}"
            yield Finding(Cause(kind="normalization", message=message, fix=fix, tried=True))
        if reversed_too:
            message = f"{key}.color is {own.pixels.color}, but the model takes {right.pixels.color}."
            yield Finding(
                Cause(kind="channel_order", message=message, fix=f"color {right.pixels.color}, {fix}", tried=True)
            )


def _same(own: Pixels, right: Pixels, step: int) -> bool:
    return np.allclose(own.mean[::step], right.mean, atol=0.01) and np.allclose(own.norm[::step], right.norm, 1e-4)


def _mistake(own: Pixels, right: Pixels) -> str:
    if max(map(abs, own.mean)) <= 1 and min(own.norm) > 5 * max(right.norm):
        return "mean and norm are on a 0-1 scale, but the runtime applies them to 0-255 pixels."
    return f"{describe_constants(own.mean, own.norm)} do not give the tensor that the model was trained on."
