"""Two preprocessors on the same files: where they differ, and what each difference does to the model."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, evenly
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import working
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.diagnosis.wording import describe_constants
from paritygate.pipeline.gate.judge import answers, distance, rounded
from paritygate.pipeline.judge.preprocessors.factors import Factors, factor
from paritygate.pipeline.judge.preprocessors.sources import Photos, preprocess
from paritygate.pipeline.judge.resize_effects import output_change
from paritygate.pipeline.model.exported import ONNX, Exported
from paritygate.pipeline.runtime.tensors import in_layout
from paritygate.schemas.jobs import GateJob
from paritygate.schemas.ports import Pixels
from paritygate.schemas.verdict import Cause
from paritygate.schemas.verification import Difference, PreprocessorComparison

MAX_PHOTOS = 32
_FIXES = {
    "channel_order": "Swap red and blue in one of them.",
    "normalization": "Give both the model's constants.",
    "resize": "Use the same interpolation, antialiasing and cropping in both.",
    "decoder": "Decoders differ by a level or two; check EXIF rotation if it is more.",
}


def compare_preprocessors(
    job: GateJob, model: Exported, first: str, second: str, workspace: Workspace
) -> PreprocessorComparison:
    """Runs the model's photos through two preprocessors, and measures each step in which they differ by itself."""
    samples, limits, reference = model.samples, job.limits, model.references(job.kinds)[0]
    port = next(
        (one for one in samples.index.inputs if one.pixels and one.name in samples.index.entries[0].files), None
    )
    if port is None or port.pixels is None:
        raise UserError(
            f"models.{job.model} needs an input with a `preprocess` recipe, and image files as its samples."
        )
    recipe, places = port.pixels, evenly(range(len(reference.indices)), MAX_PHOTOS)
    indices = [reference.indices[place] for place in places]
    batch, height, width, channels = samples.stored[indices[0]][port.name].shape
    files = [Path(samples.index.entries[index].files[port.name][0]) for index in indices]
    photos = Photos(files, places, len(reference.indices), (height, width, channels), recipe)
    with working(f"Comparing on {len(files)} photos"):
        one, other = (factor(key, preprocess(key, photos, model.job, workspace), photos) for key in (first, second))
        with open_onnx(model.folder / ONNX, model.record.interface, workspace, optimize=True) as session:

            def outputs(levels: Array) -> list[Arrays]:
                tensors = in_layout(((levels - recipe.mean) * recipe.norm).astype(np.float32), port.model_dump())
                fed = ({port.name: np.stack([tensor] * batch)} for tensor in tensors)
                return [session.run(samples.stored[index] | image) for index, image in zip(indices, fed, strict=True)]

            base, differences = one.levels(), []
            before = outputs(base)
            for step, description, changed in _steps(one, other, recipe):
                levels = changed.levels()
                if not (apart := np.abs(levels - base)).max() > 0.01:
                    continue
                after = outputs(levels)
                error, agreement = output_change(reference, before, after, limits)
                worst = int(np.argmax([distance(reference, [a], [b]) for a, b in zip(before, after, strict=True)]))
                differences.append(
                    Difference(
                        step=step,
                        description=description,
                        pixel_difference=rounded(float(apart.mean())),
                        largest_pixel_difference=rounded(float(apart.max())),
                        error=error,
                        agreement=agreement,
                        worst_sample=samples.labels[indices[worst]],
                        answers=answers(reference, before[worst], after[worst]),
                    )
                )
    parts = sorted((one for one in differences if one.step != "all"), key=lambda one: -one.error)
    limit = np.inf if limits.max_resize_error is None else limits.max_resize_error
    return PreprocessorComparison(
        passed=not any(one.step in ("channel_order", "normalization") or one.error > limit for one in parts),
        causes=[
            Cause(kind=one.step, message=f"{one.description}: error {one.error}", fix=_FIXES[one.step]) for one in parts
        ],
        first=first,
        second=second,
        samples=len(files),
        differences=differences,
    )


def _steps(one: Factors, other: Factors, recipe: Pixels) -> Iterator[tuple[Any, str, Factors]]:
    def constants(factors: Factors) -> str:
        mean = (np.array(recipe.mean) - factors.offset) / factors.gain
        return describe_constants(mean.round(1), np.array(recipe.norm) * factors.gain)

    yield "channel_order", "red and blue are swapped", replace(one, reversed=other.reversed)
    yield (
        "normalization",
        f"{constants(one)} against {constants(other)}",
        replace(one, gain=other.gain, offset=other.offset),
    )
    yield "resize", f"{one.resize_name} against {other.resize_name}", replace(one, resized=other.resized)
    yield "decoder", "what is left, as between two decoders", replace(one, decoder_share=other.decoder_share)
    yield "all", "everything together", other
