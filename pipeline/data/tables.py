"""A table as a program or a spreadsheet saves it: its rows, its header, and the columns that the user names.

Labels and samples of text are both read through this. Neither picks a column that the file leaves in doubt.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.errors import UserError, some

HEADER_ROWS = 10  # rows, among which a header may stand below a title
_LINES_TRIED = 200
_NUMBER = re.compile(r"[-+]?[\d.,]*\d[.,]?([eE][-+]?\d+)?%?")
Row = tuple[int, list[str]]  # the number of its line, and its cells
Columns = Sequence[str | int]  # titles, or numbers from 1


class UnclearColumns(UserError):
    """The file does not show which columns are meant, and `columns` does not say."""


@dataclass
class Table:
    """A table's rows, each with its line number. They include the header until `start_below` removes it."""

    path: Path
    separator: str
    rows: list[Row]
    titles: list[str] = field(default_factory=list)

    @property
    def filled(self) -> list[int]:
        """The positions of the columns that hold anything or, if there is a header, that have a title."""
        rows = [self.titles] if self.titles else [cells for _, cells in self.rows]
        return sorted({at for cells in rows for at, cell in enumerate(cells) if cell.strip()})

    def column(self, place: int) -> list[str]:
        """Its cells that are not empty."""
        return [text for _, cells in self.rows if (text := cell_at(cells, place))]

    def titled(self, titles: Sequence[str]) -> list[int]:
        """The positions of the columns whose `canonical` title is one of `titles`."""
        return [at for at, title in enumerate(self.titles) if canonical(title) in titles]

    def start_below(self, header: int) -> None:
        """Takes that row for the titles, and drops all above it."""
        self.titles, self.rows = [cell.strip() for cell in self.rows[header][1]], self.rows[header + 1 :]
        for line, cells in self.rows:
            if "".join(cells[len(self.titles) :]).strip():
                raise UserError(
                    f"{self.path}, line {line} has more cells than the header. "
                    f"Quote a cell that holds `{self.separator}`."
                )

    def start_below_titles(self, columns: Columns, key: str) -> None:
        """Finds the header by the titles among `columns`, if there are any."""
        if wanted := {canonical(one) for one in columns if isinstance(one, str)}:
            top = [cells for _, cells in self.rows[:HEADER_ROWS]]
            header = next((at for at, cells in enumerate(top) if wanted <= set(map(canonical, cells))), None)
            if header is None:
                has = some([cell.strip()[:30] for cell in max(top, key=len, default=[])], 12)
                raise UserError(f"{key}: {self.path} has no header with {some(list(map(str, columns)))}, but {has}.")
            self.start_below(header)

    def positions(self, columns: Columns, key: str) -> list[int]:
        """The positions of the columns that the user has named, under the setting `key`."""
        positions = [self.titled([canonical(one)]) if isinstance(one, str) else [one - 1] for one in columns]
        for one, found in zip(columns, positions, strict=True):
            if len(found) > 1 or not any(found[0] < len(cells) for _, cells in self.rows):
                has = "several columns" if found[1:] else "nothing in column"
                raise UserError(f"{key}: {self.path} has {has} `{one}`. Correct that, or the file.")
        return [found[0] for found in positions]

    def unclear(self, what: str, key: str, example: Sequence[int], more: str = "") -> UnclearColumns:
        """The error that asks the user to set `key`. `example` holds positions of columns to show the syntax with."""
        first = self.titles or self.rows[0][1]
        shown = [repr(self.titles[at]) if cell_at(self.titles, at) else str(at + 1) for at in example]
        return UnclearColumns(
            f"{self.path} {'has the columns' if self.titles else 'begins with'} "
            f"{some([repr(cell.strip()[:30]) for cell in first if cell.strip()], 12)}, and it is not clear {what}. "
            f"Set {key} to their titles or their numbers, as in columns: [{', '.join(shown)}].{more}"
        )


def read_table(
    path: Path, text: str, separators: str, is_key: Callable[[str], bool] | None = None, quoted: bool = True
) -> Table:
    """The rows that are not blank, split at the one of `separators` that first fits best.

    A space splits a line in two. `is_key` knows the cells that show a row to be split correctly. `quoted` is false
    where a quote is plain text.
    """
    if stated := re.match(r'\s*"?sep=(.)"?[\t;,]*(?=\n)', text, re.IGNORECASE):  # as Excel takes it
        separators, text = stated[1], "\n" * stated[0].count("\n") + text[stated.end() :]
    lines = [line[:10_000] for line in text.split("\n", _LINES_TRIED)[:_LINES_TRIED] if line.strip()]

    def fit(separator: str) -> tuple[int, int]:
        split = (line.split(None, 1) for line in lines) if separator == " " else _reader(lines, separator, False)
        rows = [cells for cells in split if len(cells) > 1]
        keyed = sum(any(is_key(cell.strip()) for cell in cells) for cells in rows) if is_key else 0
        alike = max(Counter(map(len, rows)).values(), default=0)
        return keyed, alike if separator != " " and 2 * alike >= len(lines) else 0

    best = max(separators, key=fit)
    separator = "," if "," in separators and not any(fit(best)) else best
    rows = _rows(path, text, separator, quoted)
    return Table(path, separator, [row for row in rows if "".join(row[1]).strip()])


def _reader(lines: Sequence[str] | io.StringIO, separator: str, strict: bool) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _rows(path: Path, text: str, separator: str, quoted: bool) -> list[Row]:
    if separator == " ":
        return [(number, line.split(None, 1)) for number, line in enumerate(text.split("\n"), 1)]
    reader = _reader(io.StringIO(text), separator, True)
    if separator == "\t":  # spreadsheets quote such cells, and programs mostly do not
        with suppress(csv.Error):
            if quoted:
                return [(reader.line_num, cells) for cells in reader]
        return [(number, line.split("\t")) for number, line in enumerate(text.split("\n"), 1)]
    try:
        return [(reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise UserError(
            f"{path}, line {reader.line_num}: {error}. Close each quote, and double one in a text."
        ) from None


def cell_at(cells: Sequence[str], place: int) -> str:
    return cells[place].strip() if place < len(cells) else ""


def canonical(title: str) -> str:
    """A title without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", title.casefold()) or title.strip()


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))
