"""Settling whether the first axis of a sample is the batch or a channel, where the user has stated no shape."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.validation import validated
from paritygate.pipeline.data.in_memory import Parameters, Reading
from paritygate.pipeline.model.checkpoints.forms import form_of
from paritygate.pipeline.model.checkpoints.inspecting import inspector
from paritygate.pipeline.model.reference import open_torch
from paritygate.pipeline.settings.jobs import export_job
from paritygate.schemas.params import Model

_FOR_LOADING = ("build", "build_args", "prepare", "code", "env", "weights_key", "trust_pickle", "trust_remote_code")


def add_batch_axes(
    inputs: dict[str, dict[str, Any]], sample: Arrays, guessed: list[str], parameters: Parameters, is_per_call: bool
) -> None:
    """Puts a 1 in front of those of the `guessed` shapes that the model shows to lack it.

    It raises UserError, asking for `shape`, where two readings could be meant and give different functions.
    Samples that are given per call have their batch axis by contract, so only a convolution puts that in doubt.
    """
    names = [name for name in guessed if sample[name].dtype.kind == "f" and sample[name].ndim > 1]
    if is_per_call:
        names = [name for name in names if sample[name].ndim + 1 in (parameters.kernel_axes or [4])]
    else:
        names = [name for name in names if len(sample[name]) == 1]
    if not names or any("preprocess" in inputs[name] and one.dtype == np.uint8 for name, one in sample.items()):
        return
    typed = {name: one.astype(np.float32) if one.dtype.kind == "f" else one for name, one in sample.items()}
    if not (ran := parameters.readings(typed, names) if parameters.readings else []):
        doubtful = [name for name in names if sample[name].ndim == 3 and not is_per_call]
    else:
        best = min(ran, key=lambda one: one.unbatched)
        if is_per_call and not ran[0].lacking:
            doubtful, best = [] if _same(ran[0], best) else list(best.lacking), ran[0]
        else:  # a row of features often runs with another axis too, and is never meant so
            rivals = [one for one in ran if one.unbatched == best.unbatched and not _same(one, best)]
            doubtful = [name for name in names if sample[name].ndim == 3 and _disputed(name, best, rivals)]
        for name in best.lacking if not doubtful else ():
            inputs[name]["shape"] = [1, *inputs[name]["shape"]]
    for name in doubtful:
        shape = inputs[name]["shape"]
        stated = "inputs=" + str({name: {"shape": [1, *shape]}})
        raise UserError(
            f'The first axis of the samples for "{name}" could be the batch or the channels, which gives different '
            f"models. State the shape: {stated} for channels, or {shape} for the batch."
        )


def checkpoint_parameters(checkpoint: Path, keywords: Mapping[str, Any], workspace: Workspace) -> Parameters:
    """For a model that is a file. It is loaded, in a child process, only if its samples leave a doubt."""

    def readings(sample: Arrays, names: list[str]) -> list[Reading]:
        if form_of(checkpoint) == "onnx":  # which states its inputs' axes
            with inspector(checkpoint, workspace) as worker:
                stated = worker.describe(checkpoint)["inputs"]
            axes = {name: len(shape) for name, (shape, _) in stated.items()}
            axes = axes if axes.keys() == sample.keys() else dict(zip(sample, axes.values(), strict=False))
            return [Reading(tuple(name for name in names if axes.get(name) == sample[name].ndim + 1), 0, [])]
        settings = {key: keywords[key] for key in _FOR_LOADING if key in keywords}
        if isinstance(roots := settings.get("code"), list | tuple):
            settings["code"] = list(map(str, roots))
        settings |= {"checkpoint": str(checkpoint), "calibration": "-", "inputs": {"input": {"shape": [1]}}}
        with open_torch(export_job("model", validated("", Model, settings)), [], workspace) as session:
            return session.remote.readings(sample, names)

    return Parameters(readings=None if keywords.get("join") else readings)


def _disputed(name: str, best: Reading, rivals: list[Reading]) -> bool:
    return any((name in one.lacking) != (name in best.lacking) for one in rivals)


def _same(first: Reading, second: Reading) -> bool:
    def close(one: Array, other: Array) -> bool:
        scale = np.abs(np.nan_to_num(one)).max(initial=0)
        return one.shape == other.shape and np.allclose(one, other, rtol=0, atol=1e-4 * scale, equal_nan=True)

    return len(first.outputs) == len(second.outputs) and all(map(close, first.outputs, second.outputs))
