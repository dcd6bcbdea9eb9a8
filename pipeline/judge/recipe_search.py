"""Where the reference itself scores badly: trying the usual other ways to prepare an image."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Arrays, evenly, select, write_samples
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import counted
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.data.decode import read_image
from paritygate.pipeline.data.ports import input_port
from paritygate.pipeline.evaluate.scoring.scorers import units_of
from paritygate.pipeline.gate.metrics.base import Measure, first
from paritygate.pipeline.gate.metrics.scoring import Scorer
from paritygate.pipeline.model.exported import ONNX, Exported
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.runtime.images import fit_pixels
from paritygate.pipeline.runtime.tensors import is_pixels, to_tensor
from paritygate.schemas.params import Input, Preprocess
from paritygate.schemas.ports import Port

SEARCH_SAMPLES = 48
Recipe = dict[str, Any]  # the keys of `preprocess` that change
_CONSTANTS: list[Recipe] = [
    {"divide": 255, "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]},  # ImageNet
    {"divide": 255, "mean": 0, "std": 1},
    {"divide": 255, "mean": 0.5, "std": 0.5},
    {"divide": 1, "mean": 0, "std": 1},
    {"divide": 1, "mean": [103.53, 116.28, 123.675], "std": 1, "color": "bgr"},  # Caffe
    {"divide": 1, "mean": [103.53, 116.28, 123.675], "std": [57.375, 57.12, 58.395], "color": "bgr"},
    {"divide": 255, "mean": [0.4815, 0.4578, 0.4082], "std": [0.2686, 0.2613, 0.2758]},  # CLIP
    {"divide": 255, "mean": [0.4914, 0.4822, 0.4465], "std": [0.247, 0.2435, 0.2616]},  # CIFAR
]
_MNIST: Recipe = {"divide": 255, "mean": 0.1307, "std": 0.3081}
_COLOURS: list[Recipe] = [{"color": "rgb"}, {"color": "bgr"}]
_RESIZES: list[Recipe] = [
    {"resize": "stretch"},
    {"resize": "center_crop", "crop_fraction": 0.875},
    {"resize": "letterbox", "align": "center"},
    {"resize": "letterbox", "align": "top_left"},
]
_CLEARLY, _CLEARLY_ON_A_FEW = 0.02, 0.1  # better by less than this is chance
_FINALISTS = 3


@dataclass(frozen=True)
class Found:
    port: str
    recipe: Recipe
    metric: float

    def __str__(self) -> str:
        return ", ".join(f"{key}: {json.dumps(value).strip(chr(34))}" for key, value in self.recipe.items())


def best_recipe(
    model: Exported, scorer: Scorer, measure: Measure, indices: Sequence[int], workspace: Workspace
) -> Found | None:
    """The recipe with which the exported graph scores best on `indices`, if that is another than the settings'."""
    own = sorted({unit.index for unit in scorer.units_for(measure, indices)})
    ports = [
        port
        for port in model.samples.index.inputs
        if port.dtype == "float32"
        and all(is_pixels(model.samples.stored[at][port.name], port.model_dump()) for at in own[:2])
    ]
    if not ports:
        return None
    with open_onnx(model.folder / ONNX, model.record.interface, workspace, optimize=True) as session:
        search = _Search(model, ports[0], measure, session, workspace.scratch / "recipe.bin")
        recipe = search.run(own)
        return Found(ports[0].name, recipe, search.metric(recipe, own)) if recipe else None


@dataclass
class _Search:
    model: Exported
    port: Port
    measure: Measure
    session: Session
    scratch: Path

    def run(self, indices: Sequence[int]) -> Recipe:
        """The constants and the colour order are tried together, since either alone may ruin every answer."""
        assert self.port.pixels
        is_gray = self.port.pixels.color == "gray"
        constants = [one for one in [{}, *_CONSTANTS] if not (is_gray and isinstance(one.get("mean"), list))]
        constants += [_MNIST] * is_gray
        colours = [{}, *(one for one in _COLOURS if not is_gray and one["color"] != self.port.pixels.color)]
        pairs = [one | colour for colour in colours for one in constants if not (colour and "color" in one)]
        best = self._best(pairs, indices)
        files = (
            file for at in indices for file in self.model.samples.index.entries[at].files.get(self.port.name, [""])
        )
        if all(Path(file).is_file() for file in files):
            best = self._best([best, *(best | one for one in _RESIZES)], indices)
        return best

    def _best(self, recipes: list[Recipe], indices: Sequence[int]) -> Recipe:
        """The best, tried on a few samples and confirmed on all. Of those that are about as good, the first."""
        few = evenly(indices, SEARCH_SAMPLES)
        scores = [self.metric(recipe, few) for recipe in counted(recipes, "Trying other recipes")]
        near = [at for at, score in enumerate(scores) if score >= max(scores) - _CLEARLY_ON_A_FEW]
        finalists = sorted({*near[: _FINALISTS - 1], int(np.argmax(scores))})
        if len(few) < len(indices) and len(finalists) > 1:
            scores = [self.metric(one, indices) if at in finalists else 0 for at, one in enumerate(recipes)]
        return next(recipe for recipe, score in zip(recipes, scores, strict=True) if score >= max(scores) - _CLEARLY)

    def metric(self, recipe: Recipe, indices: Sequence[int]) -> float:
        port = self._port(recipe)
        outputs = write_samples(self.scratch, map(self.session.run, self._inputs(port, "resize" in recipe, indices)))
        if self.measure.reference.problems(outputs, indices):
            return 0.0
        index = self.model.samples.index
        index = index.model_copy(update={"inputs": [port if one is self.port else one for one in index.inputs]})
        units = Scorer([], units_of(index)).units_for(self.measure, indices)
        position = {at: place for place, at in enumerate(indices)}
        own = select(outputs, [position[unit.index] for unit in units])
        value = first(self.measure.mark(units, own, [np.arange(len(units))]).by_subset[0])
        return 0.0 if math.isnan(value) else value

    def _port(self, recipe: Recipe) -> Port:
        pixels = self.port.pixels
        assert pixels
        now = {"color": pixels.color, "divide": 1, "mean": pixels.mean, "std": [1 / norm for norm in pixels.norm]}
        resize = pixels.resize.model_dump()
        settings = Preprocess.model_validate(now | {"resize": resize.pop("mode")} | resize | recipe)
        return input_port(self.port.name, Input(shape=self.port.shape, layout=self.port.layout, preprocess=settings))

    def _inputs(self, port: Port, resized: bool, indices: Sequence[int]) -> Iterator[Arrays]:
        assert port.pixels
        for at in indices:
            sample = self.model.samples.stored[at]
            if resized:
                height, width, channels = sample[port.name].shape[1:]
                files, resize = self.model.samples.index.entries[at].files[port.name], port.pixels.resize.model_dump()
                images = (np.asarray(read_image(Path(file), channels == 1)) for file in files)
                sample[port.name] = np.stack([fit_pixels(one, width, height, resize) for one in images])
            yield sample | {port.name: to_tensor(sample[port.name], port.model_dump())}
