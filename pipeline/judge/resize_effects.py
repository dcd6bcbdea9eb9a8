"""What an application's decoder and resize would change. The gate itself feeds both sides the same pixels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.arrays import Arrays, evenly, rms, select
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.convert.built import Built
from paritygate.pipeline.data.preprocessing import steps
from paritygate.pipeline.evaluate.network import graph_network
from paritygate.pipeline.evaluate.trials import Trial
from paritygate.pipeline.gate.judge import distance, judge, rounded
from paritygate.pipeline.gate.limits import limits_of, merged_limits
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.judge.gate import Gate
from paritygate.pipeline.model.exported import Exported
from paritygate.pipeline.runtime.images import fit_pixels, scale_pixels
from paritygate.schemas.limits import Limits
from paritygate.schemas.verdict import ABOUT_CPP, Cause, ImageEffect, Verdict

_DECODER = "OpenCV's decoder"
_AS_A_LIMIT = "max_resize_error makes this a limit."
SAMPLES = 8  # where it is only reported; with a limit, all are measured
UNRELATED = 1.0  # the error of a sample whose outputs cannot be lined up: that of one that ignores its input
MOST_ERROR = 10.0  # more comes only from a mask's huge constant, and says nothing further


def measure_effects(gate: Gate, built: Built, gated: Trial) -> list[ImageEffect]:
    """How the outputs of a trial on the host change with OpenCV's decoder, and with the runtime's resize.

    A simulator's build would have to be made again, so the ONNX graph stands in for it.
    """
    model, reference, backend = gate.model, gate.references[0], built.converted.backend
    entries, images = model.samples.index.entries, {port.name for port in model.samples.index.inputs if port.pixels}
    positions = [p for p in reference.positions_in(gated.indices) if images & entries[gated.indices[p]].files.keys()]
    if not positions or not gated.run.passed:
        return []
    limit = gated.limits.max_resize_error
    positions = evenly(positions, SAMPLES) if limit is None else positions
    indices = [gated.indices[position] for position in positions]
    is_own = backend.runs_on_cpu
    before = select(gated.outputs, positions) if is_own else select(model.reference, indices)
    network = built.network() if is_own else graph_network(model, built.graphs.simplified.onnx, gate.workspace)
    effects = []
    with network.on_host() as runner:
        own_scale = steps.child_scale(runner.remote.scale) if is_own else steps.library_scale(False, "bilinear")
        variants: dict[str, tuple[steps.Decode, steps.Scale]] = {
            _DECODER: (steps.opencv_decode, scale_pixels),
            f"{backend.name if is_own else 'OpenCV'}'s resize": (steps.pillow_decode, own_scale),
        }
        for step, (decode, scale) in variants.items():
            after, levels = [], []
            try:
                for index, unchanged in zip(indices, before, strict=True):
                    sample, stored = _reread(model, index, decode, scale), model.samples.stored[index]
                    levels.append(
                        np.mean([np.abs(sample[name] - stored[name].astype(float)).mean() for name in images])
                    )
                    after.append(runner.run(sample) if levels[-1] else unchanged)
            except (UserError, OSError):  # such as a format that only Pillow reads
                if limit is None:
                    continue
                raise
            error, agreement = output_change(reference, before, after, gated.limits)
            figures = {"pixel_difference": rounded(float(np.mean(levels))), "error": error, "agreement": agreement}
            effects.append(ImageEffect(step=step, samples=len(indices), limit=limit, **figures))
    return effects


def output_change(
    reference: Reference, before: Sequence[Arrays], after: Sequence[Arrays], limits: Limits
) -> tuple[float, float | None]:
    """The error on the reference's yardstick, and the share of decisions that stay."""
    places = range(len(before))
    figures = judge(Reference(before, places, [""] * len(before), reference.kinds), after, places, limits)[1]
    agreements = [output.exact_agreement for output in figures if output.exact_agreement is not None]
    # Rows that come or go would fail a gate, but here they are just what is to be measured.
    alike = [at for at in places if _can_be_lined_up(reference, before[at], after[at])]
    error = min(distance(reference, select(before, alike), select(after, alike)), MOST_ERROR) if alike else 0.0
    return rounded(rms(np.array([error if at in alike else UNRELATED for at in places]))), min(agreements, default=None)


def _can_be_lined_up(reference: Reference, before: Arrays, after: Arrays) -> bool:
    fits = (reference.lists.fits(name, one.shape, before[name].shape, after) for name, one in after.items())
    return all(fits) and not any(np.isnan(one).any() for one in after.values())


def blocking_causes(effects: list[ImageEffect]) -> list[Cause]:
    """A cause for each effect that is past its limit, the largest first."""
    return [
        Cause(
            kind="resize",
            message=f"With {effect.step}, pixels differ by {effect.pixel_difference:.2g} levels and the outputs by "
            f"{effect.error:.2g}, limit max_resize_error: {effect.limit:g}.",
            fix="Decode and resize in the application as in training, or train with the application's resize.",
        )
        for effect in sorted(effects, key=lambda effect: -effect.error)
        if effect.limit is not None and effect.error > effect.limit
    ]


def add_advice(verdict: Verdict, function: str | None) -> None:
    """Warns of each effect that has no limit, and changes the outputs more than an fp16 conversion may.

    Where the bundle's C++ has a `function` that resizes exactly, a note says to call that.
    """
    noise = limits_of(merged_limits("fp16"), "")["max_error"]
    for effect in (one for one in verdict.resize_effects if one.limit is None and one.error > noise):
        said = f"gets an error of {effect.error:.2g}"
        said += "" if effect.agreement in (None, 1) else f", and keeps {effect.agreement:.0%} of the decisions"
        if function and effect.step != _DECODER:
            verdict.notes.append(f"{ABOUT_CPP}call {function} with the whole photo. Using {effect.step} {said}.")
        else:
            fix = "Prepare images as run.py does, or train with the application's way"
            verdict.warnings.append(f"An application that uses {effect.step} {said}. {fix}. {_AS_A_LIMIT}")


def _reread(model: Exported, index: int, decode: steps.Decode, scale: steps.Scale) -> Arrays:
    sample, files = model.samples.stored[index], model.samples.index.entries[index].files
    for port in model.samples.index.inputs:
        if port.pixels and port.name in files:
            height, width, channels = sample[port.name].shape[1:]
            images = (decode(Path(file), channels == 1) for file in files[port.name])
            resize = port.pixels.resize.model_dump()
            sample[port.name] = np.stack([fit_pixels(one, width, height, resize, scale) for one in images])
    return sample
