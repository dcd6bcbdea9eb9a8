"""A file of text samples: lines, a table, or JSON Lines."""

import json
import re
from pathlib import Path
from statistics import median
from typing import Any

from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline._support.files import read_text
from paritygate.pipeline.data.listing import MAX_SAMPLES, numbered_lines, too_many
from paritygate.pipeline.data.tables import (
    HEADER_ROWS,
    Columns,
    Row,
    Table,
    UnclearColumns,
    canonical,
    cell_at,
    is_number,
    read_table,
)

# The titles that the manual gives a meaning. Any others must be named in `columns`.
_PAIRS = [("text", "textpair"), ("query", "passage"), ("question", "context"), ("sentence1", "sentence2")]
_PAIRS += [("query", "document"), ("premise", "hypothesis"), ("text1", "text2"), ("texta", "textb")]
_NO_TEXT = ("id", "label", "labels")
_TITLES = {*(title for pair in _PAIRS for title in pair), *_NO_TEXT}
_KEY = "the model's `columns`"


def read_texts(path: Path, columns: Columns = ()) -> list[Row]:
    """Each sample's one or two texts, with the number of its line. It raises UnclearColumns rather than guess."""
    lines = numbered_lines(path)
    if len(lines) > MAX_SAMPLES + 1:
        raise too_many(path)
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        rows = [(number, _of_json(line, f"{path}, line {number}", columns)) for number, line in lines]
    else:
        is_csv, is_plain = path.suffix.lower() == ".csv", path.suffix.lower() not in (".csv", ".tsv")
        table = read_table(path, read_text(path), "\t;," if is_csv else "\t", quoted=not is_plain)
        table.start_below_titles(columns, _KEY)
        positions = table.positions(columns, _KEY) if columns else _text_columns(table, is_plain) if table.rows else []
        rows = [(number, [cell_at(cells, at) for at in positions]) for number, cells in table.rows]
    rows = [(number, [text.strip() for text in texts if text.strip()]) for number, texts in rows]
    return [(number, texts) for number, texts in rows if texts]


def _text_columns(table: Table, is_plain: bool) -> list[int]:
    """Takes off any header, and returns the one or two columns that can only be the text."""
    if is_plain and len(table.filled) == 1:  # every line is a sample, however short
        if canonical("".join(table.rows[0][1])) == "text":
            table.start_below(0)
        return table.filled
    header = _header(table)
    if header is not None:
        table.start_below(header)
    else:
        _require_even_rows(table)
    left_out = table.titled(_NO_TEXT) + [at for at in table.filled if _is_numbers(table.column(at))]
    positions = [at for at in table.filled if at not in left_out]
    if not table.titles and _may_be_titles(table, positions):
        more = " With numbers, the first line is a sample too."
        table.titles = [cell.strip() for cell in table.rows[0][1]]
        raise table.unclear(
            "whether those are titles, and which holds the text", _KEY, _longest(table, positions), more
        )
    prose = [at for at in positions if not _is_labels(table.column(at))]
    if len(positions) == 1:
        return positions
    if pair := _pair([canonical(title) for title in table.titles]):
        return pair
    if table.titled(["text"]) and set(prose) <= set(table.titled(["text"])):
        return table.titled(["text"])[:1]
    if not table.titles and len(positions) == len(prose) == 2:
        return positions
    raise table.unclear("which holds the text, or which two hold a pair", _KEY, _longest(table, positions))


def _header(table: Table) -> int | None:
    """The number of the header row, if there is one.

    That is a row with two known titles, a first row with one, or a word above numbers.
    """
    top = [[cell.strip() for cell in cells] for _, cells in table.rows[:HEADER_ROWS]]
    numeric = [at for at in table.filled if (below := table.column(at)[1:]) and _is_numbers(below)]
    # pandas gives its index no title, and a line that is only `text` is no title of a page
    full = [at for at, cells in enumerate(top) if any(cells[1:]) or not table.filled[1:] or cells == ["text"]]
    worded = [at for at in full if all(_is_short(cell) and not is_number(cell) for cell in top[at])]
    known = {at: len(_TITLES.intersection(map(canonical, top[at]))) for at in worded}
    found = [at for at in worded if known[at] > 1] + [at for at in worded if known[at] and not table.filled[1:]]
    found += [at for at in full[:1] if at in worded and (known[at] or any(cell_at(top[at], one) for one in numeric))]
    return next(iter(found), None)


def _is_numbers(column: list[str]) -> bool:
    """Whether most cells are numbers. Some may be `n/a`."""
    return 2 * sum(map(is_number, column)) > len(column) or not column


def _require_even_rows(table: Table) -> None:
    """Drops a title above a table with no header. In a CSV, other rows of another length have a stray comma."""
    start = next((at for at, (_, cells) in enumerate(table.rows) if "".join(cells[1:]).strip()), 0)
    is_near_the_top = start < min(HEADER_ROWS, len(table.rows) / 2)
    if is_near_the_top and all("".join(cells[1:]).strip() for _, cells in table.rows[start:]):
        del table.rows[:start]
    for line, cells in table.rows if table.separator != "\t" else ():
        if len(cells) != len(table.rows[0][1]):
            raise UserError(
                f"{table.path}, line {line} has {len(cells)} cells, and line {table.rows[0][0]} has "
                f"{len(table.rows[0][1])}. Put each text in quotes, or name the file .txt if each line is one text."
            )


def _is_short(cell: str) -> bool:
    return len(cell.split()) <= 4 and len(cell) <= 40 and not re.search(r"[.?!。？！]$", cell)


def _may_be_titles(table: Table, positions: list[int]) -> bool:
    """Whether the first row is a few words each, above a column of longer texts."""
    first = [cell_at(table.rows[0][1], at) for at in positions]
    return all(map(_is_short, first)) and any(
        length(cell) < 0.7 * median(map(length, table.column(at)[1:] or [cell]))
        for at, cell in zip(positions, first, strict=True)
        for length in (len, _words)
    )


def _is_labels(column: list[str]) -> bool:
    """Whether its cells are a few names that repeat, or single ASCII words, as ids and dates are."""
    repeats = 2 * len(set(column)) <= len(column) and median(map(_words, column or [""])) <= 3
    return repeats or all(cell.isascii() and _words(cell) == 1 for cell in column)


def _words(text: str) -> int:
    return len(text.split())


def _longest(table: Table, positions: list[int]) -> list[int]:
    return [max(positions or table.filled, key=lambda at: sum(map(len, table.column(at))))]


def _pair(titles: list[str]) -> list[int]:
    pairs = [[titles.index(title) for title in pair] for pair in _PAIRS if set(pair) <= set(titles)]
    return pairs[0] if len(pairs) == 1 else []


def _text_keys(values: dict[Any, Any], place: str) -> list[Any]:
    """The one or two keys that hold the text. A JSON list comes with its positions from 1 as keys."""
    keys, titles = list(values), [canonical(str(key)) for key in values]
    if pair := _pair(titles):
        return [keys[at] for at in pair]
    if "text" in titles and not {"query", "question"}.intersection(titles):
        return [keys[titles.index("text")]]
    found = [key for key, one in values.items() if isinstance(one, str) and canonical(str(key)) not in _NO_TEXT]
    if found[1:] and found != [1, 2]:
        raise UnclearColumns(
            f"{place} has {some(list(map(repr, found)), 12)}, and it is not clear which holds the text, or which two "
            f"hold a pair. Set {_KEY}, as in columns: [{found[0]!r}]."
        )
    return found


def _of_json(line: str, place: str, columns: Columns) -> list[str]:
    try:
        held: Any = json.loads(line)
    except (ValueError, RecursionError):
        raise UserError(f'{place} is not JSON. Write a sample on each line, as in {{"text": "..."}}.') from None
    values = held if isinstance(held, dict) else dict(enumerate(held if isinstance(held, list) else [held], 1))
    by_title = {canonical(str(key)): key for key in values}
    if missing := [str(one) for one in columns if canonical(str(one)) not in by_title]:
        raise UserError(f"{_KEY}: {place} has no {some(missing)}, but {some(list(map(str, values)))}.")
    keys = [by_title[canonical(str(one))] for one in columns] or _text_keys(values, place)
    texts = [values[key] for key in keys if values[key] is not None]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise UserError(f"{place} holds no text. Give a string, a pair of them, or an object with `text`.")
    return [text.encode(errors="replace").decode() for text in texts]  # JSON can hold half of a character
