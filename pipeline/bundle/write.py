"""Writing the files that go beside a target's model."""

from collections.abc import Sequence
from pathlib import Path

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.files import write_json, write_text
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.bundle import texts
from paritygate.pipeline.bundle.vectors import VECTORS, write_vector
from paritygate.pipeline.devices.program_text import program_text
from paritygate.schemas.bundle import Bundle
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.params import Size
from paritygate.schemas.ports import Interface

SPEC = "model.json"


def write_bundle(
    job: ConvertJob,
    interface: Interface,
    sizes: list[Size],
    conditions: list[str],
    names: dict[str, list[str]],
    vectors: Sequence[tuple[str | None, Arrays, Arrays]],
    folder: Path,
) -> Bundle:
    """Writes model.json, run.py, model.h, the README, and each vector's inputs and expected outputs."""
    backend = backend_named(job.backend)
    bundle = Bundle(
        backend=backend.name,
        precision=job.precision,
        runtime=backend.runtime(job.arithmetic, job.platform, job.tools, interface),
        files=list(backend.files),
        inputs=interface.inputs,
        outputs=interface.outputs,
        tail=interface.tail,
        names=names,
        sizes=sizes,
        vectors=[write_vector(folder / VECTORS / str(number), interface, *one) for number, one in enumerate(vectors)],
    )
    write_json(folder / SPEC, bundle)
    write_text(folder / "run.py", program_text(backend.runner))
    write_text(folder / "model.h", texts.header_text(job.target, bundle))
    write_text(folder / "README.md", texts.readme_text(job.target, bundle, backend, job.platform, conditions))
    return bundle
