"""The files that a `labels` or `names` setting stands for."""

from pathlib import Path

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.files import read_text
from paritygate.pipeline.data.listing import visible_files

MAX_BYTES = 1_000_000_000


def label_files(path: Path) -> list[Path]:
    return list(visible_files(path)) if path.is_dir() else [path]


def read_limited(path: Path) -> str:
    """The text of a file of labels. It raises UserError if there is none, or it is too large or not UTF-8."""
    if not path.is_file():
        raise UserError(f"{path} is not a file. Correct the path, or run the stage that makes it first.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes. Keep only the gated samples' part.")
    return read_text(path)
