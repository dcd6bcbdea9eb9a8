"""The rows of a CSV file, for samples of text and for labels alike."""

import csv
import io
from pathlib import Path

from paritygate.pipeline._support.errors import UserError


def csv_rows(text: str, separator: str, path: Path) -> list[tuple[int, list[str]]]:
    """Those that are not blank, each with the number of its line. An open quote raises UserError, naming `path`."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        raise UserError(
            f"{path}, line {reader.line_num}: {error}. Close each quote, and double one in a text."
        ) from None
