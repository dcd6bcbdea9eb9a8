"""From an output to masks at the photo's size."""

from __future__ import annotations

from typing import Any

import numpy as np

from .classes import as_numbers, class_name
from .frames import Frame


def class_planes(output: Any, decoder: dict[str, Any]) -> Any:
    """Planes × height × width class numbers over the input. With a threshold, channel N is a plane of 0 and N + 1."""
    if decoder["values"] == "numbers":
        numbers = as_numbers(output)
        numbers = numbers[..., 0] if numbers.ndim > 2 and numbers.shape[-1] == 1 else numbers
    elif decoder["threshold"] is not None:
        planes = np.moveaxis(output > decoder["threshold"], decoder["axis"], 0)
        numbers = (planes.T * np.arange(1, len(planes) + 1)).T
        numbers = numbers[..., 0] if numbers.ndim > 3 and numbers.shape[-1] == 1 else numbers
    else:
        numbers = output.argmax(decoder["axis"])
    numbers = np.atleast_2d(numbers)
    return numbers.reshape(-1, *numbers.shape[-2:])


def at_photo_size(numbers: Any, frame: Frame) -> Any:
    """The nearest of a plane's numbers for each pixel of the photo, and -1 for those that a crop left out."""
    columns, rows = (
        np.floor(frame.centers(axis) * length).astype(int).clip(-1, length) + 1
        for axis, length in enumerate(numbers.shape[::-1])
    )
    return np.pad(numbers.astype(np.int32), 1, constant_values=-1)[rows[:, None], columns]


def run_lengths(patch: Any, left: int, top: int, width: int, height: int) -> dict[str, Any]:
    """A mask in COCO's form: down one column after another, the lengths of its runs, starting with one of zeros.

    The mask has that width and height, and is empty but for the `patch` at `left` and `top`.
    """
    columns, rows = np.nonzero(np.diff(patch.T, axis=1, prepend=False, append=False))
    changes, counts = np.unique((left + columns) * height + top + rows, return_counts=True)
    changes = changes[(counts == 1) & (changes < width * height)]  # a run may go on in the next column
    return {"size": [height, width], "counts": np.diff(changes, prepend=0, append=width * height).tolist()}


def as_mask(runs: dict[str, Any]) -> Any:
    """The opposite of `run_lengths`."""
    return np.repeat(np.arange(len(runs["counts"])) % 2 == 1, runs["counts"]).reshape(runs["size"][::-1]).T


def read_masks(output: Any, decoder: dict[str, Any], names: list[str], frame: Frame | None) -> list[Any]:
    """Each class that is in the photo, with its `share` of the pixels and its `mask`."""
    found = []
    for plane in class_planes(output, decoder):
        numbers = at_photo_size(plane, frame) if frame else plane
        for number in np.unique(plane[plane >= (decoder["threshold"] is not None)]).tolist():
            mask = numbers == number
            if mask.any():
                about = {"index": number, "label": class_name(names, number), "share": float(f"{mask.mean():.6g}")}
                found.append({**about, "mask": run_lengths(mask, 0, 0, *mask.shape[::-1])})
    return found


def instance_mask(prototypes: Any, weights: Any, box: Any, frame: Frame) -> dict[str, Any]:
    """Where the weighted sum of the prototypes is above 0, within the box. It is interpolated bilinearly."""
    logits = np.tensordot(weights.astype(np.float64), prototypes.reshape(-1, *prototypes.shape[-2:]), 1)
    left, top, right, bottom = np.ceil(box).astype(int)
    for axis, start, end in (0, left, right), (1, top, bottom):
        first, half = frame.place[axis], 0.5 / frame.input[axis]  # what lies beyond the photo's edge is padding
        centers = np.minimum(np.maximum(frame.centers(axis), first + half), first + frame.place[axis + 2] - half)
        places = (centers[start:end] * logits.shape[1] - 0.5).clip(0, logits.shape[1] - 1)
        low = places.astype(int)
        high = np.minimum(low + 1, logits.shape[1] - 1)
        logits = (logits[:, low] * (1 - (places - low)) + logits[:, high] * (places - low)).T
    return run_lengths(logits > 0, left, top, *frame.photo)
