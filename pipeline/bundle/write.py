"""Writing the files that go beside a target's model."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from paritygate.pipeline._support.files import write_json, write_text
from paritygate.pipeline.bundle import texts
from paritygate.pipeline.bundle.vectors import VECTORS, Examples, write_vector
from paritygate.pipeline.runtime.shipping import code_files
from paritygate.schemas.bundle import Bundle, PartsBundle
from paritygate.schemas.jobs import ConvertJob

SPEC = "model.json"


def write_bundle(bundle: Bundle, assets: Sequence[Path], examples: Examples, folder: Path) -> Bundle:
    """Writes model.json, run.py with its package, the `assets`, and the vectors. Returns the bundle with those."""
    bundle = bundle.model_copy(update={"vectors": [], "made_up": examples.made_up})
    for number, one in enumerate(examples.vectors):
        bundle.vectors.append(write_vector(folder / VECTORS / str(number), bundle.tested, *one))
    for file in assets:
        shutil.copyfile(file, folder / file.name)
    _write_program(bundle, folder)
    return bundle


def write_texts(
    job: ConvertJob, bundle: Bundle, conditions: list[str], cpp: texts.ShippedCpp | None, folder: Path
) -> None:
    """Writes model.h and the README."""
    write_text(folder / "model.h", texts.header_text(job.target, bundle))
    write_text(folder / "README.md", texts.readme_text(job.target, bundle, job.platform, conditions, cpp))


def write_parts_bundle(target: str, bundle: PartsBundle, files: Path, assets: Sequence[Path], folder: Path) -> None:
    """Writes what goes around the parts' folders. `files` is the folder with the `join` function's files."""
    if files.exists():
        shutil.copytree(files, folder / files.name, copy_function=shutil.copyfile)
    for file in assets:
        shutil.copyfile(file, folder / file.name)
    _write_program(bundle, folder)
    write_text(folder / "README.md", texts.parts_readme_text(target, bundle))


def _write_program(bundle: Bundle | PartsBundle, folder: Path) -> None:
    write_json(folder / SPEC, bundle)
    for name, source in code_files(bundle.model_dump()).items():
        write_text(folder / name, source.read_text(encoding="utf-8"))
