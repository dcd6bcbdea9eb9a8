"""From the samples that a Python program gives to the settings that describe them."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline.data.in_memory import Parameters, as_items, store_samples
from paritygate.pipeline.data.input_shapes import array_inputs, dtype_for, first_arrays, inputs_of
from paritygate.pipeline.data.items import Item
from paritygate.pipeline.standalone.batch_axis import add_batch_axes

_SETS = {"calibration": "samples", "validation": "validation"}  # each setting, and its name in `convert`


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def settle_samples(settings: dict[str, Any], parameters: Parameters, folder: Path) -> dict[str, list[Item]]:
    """Stores the sets that are in memory in `folder`, and returns them under the names that now stand in `settings`.

    Whatever `settings` does not state of `inputs` and `sizes` is filled in from the samples.
    """
    stated = settings.get("inputs") or {}
    if not isinstance(stated, Mapping) or not all(isinstance(one, Mapping) for one in stated.values()):
        raise UserError('inputs: give a dict of dicts, as in {"image": {"shape": [1, 3, 224, 224]}}.')
    if not set(stated) <= set(parameters.names):
        parameters = replace(parameters, names=list(stated))
    is_per_call = not is_path(given := settings.get("calibration")) and not hasattr(given, "shape")
    stored = {}
    for key, label in _SETS.items():
        if is_path(value := settings.get(key)):
            settings[key] = os.path.expanduser(settings[key])
        elif value is not None or key == "calibration":
            stored[label], settings[key] = store_samples(value, label, parameters, folder / f"{key}.bin"), label
    samples, found = stored.get(_SETS["calibration"]), dict[str, dict[str, Any]]()
    unshaped = not stated or any(
        "shape" not in stated.get(name, ()) for name in [*stated, *(samples[0] if samples else ())]
    )
    state = settings.get("state") or {}
    if samples and unshaped:
        steps = (
            [{name: one if name in state else _a_step(one) for name, one in own.items()} for own in samples]
            if state
            else samples
        )
        found, sizes = inputs_of(steps, _SETS["calibration"])
        settings.setdefault("sizes", sizes)
    elif samples:  # uint8 values for an input with a recipe are pixels, and say nothing of the model's type
        arrays = samples[0].items()
        found = {name: {} if "preprocess" in stated[name] else {"dtype": dtype_for(one.dtype)} for name, one in arrays}
    elif unshaped:
        found = _inputs_of_files(Path(settings["calibration"]), parameters, state)
    settings["inputs"] = {name: found.get(name, {}) | dict(stated.get(name, {})) for name in [*found, *stated]}
    if unshaped and not state:
        shapes = [one["shape"] for one in found.values()]
        firsts = samples[0].values() if samples else first_arrays(Path(settings["calibration"]), shapes)
        first = dict(zip(found, firsts, strict=True))
        guessed = [name for name in found if "shape" not in stated.get(name, ())]
        add_batch_axes(settings["inputs"], first, guessed, parameters, is_per_call)
    for name in (name for name in state if name not in settings["inputs"]):
        raise UserError(
            f'state: no stream has a first value for "{name}". Give one, or inputs={{"{name}": {{"shape": ...}}}}.'
        )
    if state and set(settings["inputs"]) <= set(parameters.names):
        settings["inputs"] = {name: settings["inputs"][name] for name in parameters.names if name in settings["inputs"]}
    for label, own in stored.items():
        if missing := [name for name in settings["inputs"] if name not in own[0] and name not in state]:
            raise UserError(f"{label} has no {some(missing)}, but only {some(list(own[0]))}. Correct it, or `inputs`.")
    return {label: as_items(own, label) for label, own in stored.items()}


def settle_labels(settings: dict[str, Any]) -> dict[str, Array]:
    """The labels that are in memory, with a row for each sample, under the names that now stand in `settings`."""
    given, outputs = {}, settings.get("outputs")
    for name, output in outputs.items() if isinstance(outputs, Mapping) else ():
        if isinstance(output, Mapping) and (labels := output.get("labels")) is not None and not is_path(labels):
            key = f"outputs.{name}.labels"
            try:
                given[key] = np.array([one.tolist() if hasattr(one, "tolist") else one for one in labels])
            except (TypeError, ValueError):
                raise UserError(f"{key}: give a path, or a label of the same form for each sample.") from None
            if output.get("metric"):
                raise UserError(f"{key}: a `metric` function gets its labels as a path. Save them to a file.")
            settings["outputs"] = {**settings["outputs"], name: {**output, "labels": key}}
    return given


def _a_step(stream: Array) -> Array:
    """With a batch axis, which a stream of plain rows may leave out."""
    step = np.atleast_1d(stream)[0]
    return step if step.ndim > 1 or step.shape == (1,) else step[None]


def _inputs_of_files(path: Path, parameters: Parameters, state: Collection[str]) -> dict[str, dict[str, Any]]:
    if not path.exists():
        raise UserError(f"{path} does not exist. Give the path of the samples.")
    if not (found := array_inputs(path, state)):
        raise UserError(
            f"{path} holds no arrays. For images, say how they are prepared, as in inputs={{'image': {{'shape': "
            "[1, 3, 224, 224], 'preprocess': {'mean': [0.485, 0.456, 0.406], 'std': [0.229, 0.224, 0.225]}}}."
        )
    names = list(parameters.names[:1]) if list(found) == ["input"] and parameters.names else list(found)
    return {name: {"shape": shape, "dtype": dtype} for name, (shape, dtype) in zip(names, found.values(), strict=True)}
