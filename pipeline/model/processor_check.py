"""Holding the recipe for images against a Hugging Face folder's own processor.

The reference is fed by the recipe too, so no gate could see a wrong one.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from paritygate.pipeline._support.arrays import evenly
from paritygate.pipeline._support.pretrained import has_image_processor
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.progress import counted
from paritygate.pipeline.data.decode import read_image
from paritygate.pipeline.data.ports import sized
from paritygate.pipeline.data.samples import Samples
from paritygate.schemas.jobs import ExportJob

if TYPE_CHECKING:
    from paritygate.pipeline.model.exporters.worker import Worker

MOST_PHOTOS = 200


def require_same_as_processor(job: ExportJob, samples: Samples, torch_child: Callable[[], "Child[Worker]"]) -> None:
    """Raises UserError, with the recipe that agrees, if an input's differs on test images or on the samples.

    `torch_child` gives a process that runs PyTorch. It is called only if there is something to compare.
    """
    index, folder = samples.index, Path(job.checkpoint)
    ports = [port for port in index.inputs if port.pixels]
    if not (job.check_processor and ports and has_image_processor(folder)):
        return
    child = torch_child()
    for port in [one for one in ports if one.name == "pixel_values"] or ports:
        assert port.pixels
        key = f"models.{job.model}.inputs.{port.name}"
        shapes = [sized(port.shape, size) for size in samples.sizes()]
        own = folder, job.trust_remote_code, port
        for shape in shapes:
            child.remote.require_same_as_processor(*own, shape, key, None)
        files = list(dict.fromkeys(file for entry in index.entries for file in entry.files.get(port.name, ())))
        for file in counted(evenly(files, MOST_PHOTOS), "Comparing with the folder's processor"):
            # Decoded here, since whatever the child opens is recorded as a source of the model.
            pixels = np.asarray(read_image(Path(file), port.pixels.color == "gray"))
            child.remote.require_same_as_processor(*own, shapes[0], key, (file, pixels))
