"""Labels in a table: a CSV as a program or a spreadsheet saves it, or an array with a row for each sample."""

import re
from pathlib import Path

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline.data.csv_rows import csv_rows
from paritygate.pipeline.data.labels.files import read_limited
from paritygate.schemas.records import Label, Truth

_FILE = ("file", "filename", "filepath", "path", "image", "imagename", "imagepath", "imageid", "img", "photo", "sample")
_VALUE = (
    *("label", "labels", "class", "classes", "text", "identity", "relevance", "score", "tags", "category", "target"),
    *("classname", "classid", "transcript", "transcription", "sentence", "word", "words", "person", "id", "group"),
)
_GROUP = ("group", "query", "qid")
_TITLE_ROWS = 10
_SEPARATORS = "\t;,"


def array_labels(array: Array) -> Truth:
    """Row N is the label of sample N of a stacked set."""
    return Truth(
        labels={str(at): Label(values=list(map(str, row.ravel().tolist()))) for at, row in enumerate(array[:, None])}
    )


def read_table(path: Path, kind: str) -> Truth:
    """The labels by the name in each row. A name may have several rows, and a header is optional."""
    separator, rows = _rows(path)
    start = next((at for at, (_, cells) in enumerate(rows[:_TITLE_ROWS]) if _is_header(cells)), None)
    titles, rows = ([], rows) if start is None else ([cell.strip() for cell in rows[start][1]], rows[start + 1 :])
    header = list(map(_plain, titles))
    file = _column(header, _FILE) or 0
    group = _column(header, _GROUP, file) if kind == "ranking" else None
    value = _column(header, _VALUE, file, group)
    others = [at for at, title in enumerate(titles) if title and at not in (file, group)]
    is_one_hot = value is None and len(others) > 1
    if is_one_hot and kind not in ("classes", "labels"):
        raise UserError(f"{path} has the columns {some(titles)}. Name the one with the truth `label`.")
    value = next(iter(others), int(not file)) if value is None else value
    truth = Truth(names=[titles[at] for at in others] if is_one_hot else [])
    for line, cells in rows:
        if titles and any(cell.strip() for cell in cells[len(titles) :]):
            raise UserError(
                f"{path}, line {line} has more cells than the header. Quote a cell that holds `{separator}`."
            )
        cells += [""] * (max(len(titles), 2) - len(cells))
        if is_one_hot:
            values = [titles[at] for at in others if _is_set(cells[at], titles[at], path, line)]
        elif kind == "sequence" and not titles:
            values = [separator.join(cells[1:]).strip()]
        else:
            values = [cell.strip() for cell in ([cells[value]] if titles else cells[1:]) if cell.strip()]
        if values or kind == "labels":
            label = truth.labels.setdefault(cells[file].strip(), Label())
            label.group = "" if group is None else cells[group].strip().casefold()
            if label.values and label.values != values and kind != "labels":
                raise UserError(f"{path}, line {line}: {cells[file]} has another label further up. Keep one.")
            label.values = label.values + values if kind == "labels" else values
    return truth


def _rows(path: Path) -> tuple[str, list[tuple[int, list[str]]]]:
    """The separator, and each row that is not empty with the number of its line."""
    text = re.sub(r"\A\s*sep=.(?=\n)", "", read_limited(path), flags=re.IGNORECASE)
    lines = text.split("\n")
    first = re.sub(r'"[^"]*"', "", next((line for line in lines if _may_be_a_row(line)), "").strip())
    # A comma may be part of a name or a text, and a semicolon of a text.
    separator = "\t" if "\t" in first else min((one for one in ";," if one in first), key=first.index, default=" ")
    try:
        rows = _split(lines, None, 1) if separator == " " else csv_rows(text, separator, path)
    except UserError:
        if separator != "\t":
            raise
        rows = _split(lines, "\t")  # never quoted
    if not rows or max(len(row) for _, row in rows) < 2:
        raise UserError(f"{path} needs two columns, as in `file,label`: each sample's name, and its truth.")
    return separator, rows


def _split(lines: list[str], separator: str | None, most: int = -1) -> list[tuple[int, list[str]]]:
    return [(number, line.split(separator, most)) for number, line in enumerate(lines, 1) if line.strip()]


def _may_be_a_row(line: str) -> bool:
    """A title or a comment may stand above the table."""
    return bool(line.strip(f" {_SEPARATORS}")) and not line.startswith("#") and any(one in line for one in _SEPARATORS)


def _plain(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold())


def _is_header(cells: list[str]) -> bool:
    """A row of data may have a class that is called `photo`, but it has a file's name or a number too."""
    titles = [_plain(cell) for cell in cells if cell.strip()]
    is_data = any(re.search(r"[./]\w|^\d+$", cell.strip()) for cell in cells[:2])
    return len(titles) > 1 and not is_data and (any(one in _FILE for one in titles) or titles[1] in _VALUE)


def _column(header: list[str], titles: tuple[str, ...], *taken: int | None) -> int | None:
    return next((header.index(one) for one in titles if one in header and header.index(one) not in taken), None)


def _is_set(cell: str, title: str, path: Path, line: int) -> bool:
    said = re.sub(r"[.,]0*$", "", cell.strip().casefold())
    if said not in ("", "0", "1", "true", "false"):
        raise UserError(
            f"{path}, line {line}: column `{title}` holds `{cell}`. Name the column with the truth `label`, "
            "or give each class a column of 0 and 1."
        )
    return said in ("1", "true")
