"""Each kind of preprocessor, as the values it gives for the same files."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.errors import UserError, choose_from
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.user_code.loading import user_child
from paritygate.pipeline.backends import BACKENDS, backend_named
from paritygate.pipeline.data.array_files import load_arrays
from paritygate.pipeline.data.listing import ARRAY_SUFFIXES, set_files
from paritygate.pipeline.data.preprocessing import steps
from paritygate.pipeline.places.blobs import RunnerWorker
from paritygate.pipeline.places.cpu import Cpu
from paritygate.pipeline.runtime.images import fit_pixels, scale_pixels
from paritygate.schemas.jobs import ExportJob
from paritygate.schemas.ports import Pixels

if TYPE_CHECKING:
    from paritygate.pipeline.data.preprocessing.torchvision_worker import Worker as TorchvisionWorker
    from paritygate.pipeline.data.worker import Worker

RUNTIMES = [name for name in BACKENDS if Cpu.kind in backend_named(name).devices]
NAMES = ["recipe", "pillow", "opencv", "torchvision", *RUNTIMES]


@dataclass(frozen=True)
class Photos:
    """The files to compare on. Results are in levels: N × H × W × C, 0-255, with the model's normalisation undone."""

    files: list[Path]
    places: list[int]  # of the files in the whole set, for a stacked dump
    total: int
    shape: tuple[int, int, int]
    recipe: Pixels

    def levels(self, decode: steps.Decode, scale: steps.Scale, mode: str | None = None) -> Array:
        height, width, channels = self.shape
        resize = self.recipe.resize.model_dump() | ({"mode": mode} if mode else {})
        pixels = np.stack(
            [fit_pixels(decode(file, channels == 1), width, height, resize, scale) for file in self.files]
        )
        return (pixels[..., ::-1] if self.recipe.color == "bgr" else pixels).astype(np.float32)

    def levels_of(self, tensor: Array, label: object) -> Array:
        height, width, channels = self.shape
        image = tensor[0] if tensor.ndim == 4 and len(tensor) == 1 else tensor
        if image.shape in ((channels, height, width), (height, width)):
            image = image.reshape(channels, height, width).transpose(1, 2, 0)
        if image.shape != self.shape or not np.isfinite(image).all():
            raise UserError(f"{label} gives {list(tensor.shape)}. It must give one finite image of {list(self.shape)}.")
        plain = tensor.dtype == np.uint8
        return (image if plain else image / self.recipe.norm + self.recipe.mean).astype(np.float32)


@dataclass(frozen=True)
class Preprocessed:
    levels: Array
    resized: Array | None  # with Pillow's decoder in place of its own; None where its steps cannot be taken apart


def preprocess(name: str, photos: Photos, job: ExportJob, workspace: Workspace) -> Preprocessed:
    """Runs the preprocessor `name`, a library, a function or a folder of dumps, on the photos."""
    with ExitStack() as children:
        if name in NAMES:
            decode, scale = _known_steps(name, workspace, children)
            return Preprocessed(photos.levels(decode, scale), photos.levels(steps.pillow_decode, scale))
        if Path(name).exists():
            return Preprocessed(np.stack(_dumped(Path(name), photos)), None)
        if ":" not in name:
            raise UserError(f"`{name}` is no preprocessor, path.py:function or dump. {choose_from(name, NAMES)}")
        child: Child[Worker] = user_child(name, "paritygate.pipeline.data.worker", workspace, job.env)
        children.enter_context(child)
        tensors = (child.remote.preprocess(name, tuple(job.code), file) for file in photos.files)
        return Preprocessed(np.stack([photos.levels_of(tensor, name) for tensor in tensors]), None)


def _known_steps(name: str, workspace: Workspace, children: ExitStack) -> tuple[steps.Decode, steps.Scale]:
    if name == "torchvision":
        child: Child[TorchvisionWorker] = Child(name, f"{steps.__package__}.torchvision_worker", workspace)
        children.enter_context(child)
        return lambda path, gray: child.remote.decode(path.absolute(), gray), steps.child_scale(child.remote.scale)
    if name in RUNTIMES:  # they have no decoder of their own
        runtime = children.enter_context(Child[RunnerWorker](name, backend_named(name).worker, workspace))
        return steps.pillow_decode, steps.child_scale(runtime.remote.scale)
    if name == "opencv":
        return steps.opencv_decode, steps.library_scale(antialias=False)
    return steps.pillow_decode, steps.library_scale(antialias=True) if name == "pillow" else scale_pixels


def _dumped(path: Path, photos: Photos) -> list[Array]:
    if path.is_file():
        stacked = next(iter(load_arrays(path, mmap=True).values()))
        if not stacked.ndim or len(stacked) != photos.total:
            raise UserError(
                f"{path} is {list(stacked.shape)}, but there are {photos.total} photos. Stack one for each."
            )
        return [photos.levels_of(stacked[place], path) for place in photos.places]
    dumps = [file for file in set_files(path) if file.suffix.lower() in ARRAY_SUFFIXES]
    levels = []
    for photo in photos.files:
        named = [file for file in dumps if file.stem in (photo.stem, photo.name)]
        named = [file for file in named if file.parent.name == photo.parent.name] or named
        if len(named) != 1:
            raise UserError(f"{path} has {len(named)} files for {photo}. Save one, as {photo.stem}.npy.")
        levels.append(photos.levels_of(next(iter(load_arrays(named[0]).values())), named[0]))
    return levels
