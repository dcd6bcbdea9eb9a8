"""A file of text samples: lines, pairs with a tab between them, a CSV, or JSON Lines."""

import csv
import json
import re
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline._support.files import read_text
from paritygate.pipeline.data.csv_rows import csv_rows
from paritygate.pipeline.data.listing import MAX_SAMPLES, numbered_lines, too_many

_FIRST = ("query", "question", "premise", "sentence1", "text1", "text_a", "text", "sentence", "content", "review")
_SECOND = (
    "text_pair",
    "passage",
    "document",
    "context",
    "hypothesis",
    "sentence2",
    "text2",
    "text_b",
    "answer",
    "text",
)
_NO_TEXT = ("id", "idx", "label", "labels", "score")
_NUMBER = re.compile(r"\s*-?[\d.]+\s*")
Row = tuple[int, list[str]]


def read_texts(path: Path) -> list[Row]:
    """Each sample's one or two texts, with the number of its line."""
    lines, suffix = numbered_lines(path), path.suffix.lower()
    if len(lines) > MAX_SAMPLES + 1:
        raise too_many(path)
    if suffix in (".jsonl", ".ndjson", ".json"):
        rows = [(number, _of_json(line, f"{path}, line {number}")) for number, line in lines]
    elif suffix == ".csv":
        rows = _text_columns(path, csv_rows(read_text(path), _separator(lines[0][1]), path)) if lines else []
    else:
        rows = _text_columns(path, [(number, line.split("\t")) for number, line in lines])
    rows = [(number, [text.strip() for text in texts if text.strip()]) for number, texts in rows]
    for number, texts in rows:
        if len(texts) > 2:
            raise UserError(
                f"{path}, line {number} has {len(texts)} columns, but a sample is one text or a pair. "
                "Name the columns in a first line, as in `text,label` or `query,passage`, or leave the others out."
            )
    return [(number, texts) for number, texts in rows if texts]


def _text_keys(keys: list[str]) -> list[str]:
    by_name = {key.strip().casefold(): key for key in keys}
    first = next((by_name.pop(name) for name in _FIRST if name in by_name), None)
    second = next((by_name[name] for name in _SECOND if name in by_name), None)
    return [key for key in (first, second) if key is not None]


def _text_columns(path: Path, rows: list[Row]) -> list[Row]:
    """Those that a header names, or with none, all but the columns of numbers, which are labels."""
    header = rows[0][1] if rows else []
    if not (places := [header.index(key) for key in _text_keys(header)]) or any(" " in one.strip() for one in header):
        columns = [[cells[at] for _, cells in rows if at < len(cells)] for at in range(len(header))]
        numeric = {at for at, column in enumerate(columns) if len(header) > 1 and all(map(_NUMBER.fullmatch, column))}
        return [(number, [cell for at, cell in enumerate(cells) if at not in numeric]) for number, cells in rows]
    for number, cells in rows:
        if "".join(cells[len(header) :]).strip():
            raise UserError(f"{path}, line {number} has more cells than the header. Put each text in quotes.")
    return [(number, [cells[at] for at in places if at < len(cells)]) for number, cells in rows[1:]]


def _separator(first: str) -> str:
    return max(",;\t", key=lambda one: len(next(csv.reader([first[:10_000]], delimiter=one))))


def _of_json(line: str, place: str) -> list[str]:
    try:
        held: Any = json.loads(line)
    except (ValueError, RecursionError):
        raise UserError(f'{place} is not JSON. Write a sample on each line, as in {{"text": "..."}}.') from None
    if isinstance(held, dict):
        others = [key for key, one in held.items() if isinstance(one, str) and key.casefold() not in _NO_TEXT]
        if not 0 < len(keys := _text_keys(list(held)) or others) <= 2:
            raise UserError(f"{place} has the keys {some(list(held))}. Name the text `text`, and a second `text_pair`.")
        held = [held[key] for key in keys]
    texts = [held] if isinstance(held, str) else held
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise UserError(f"{place} holds no text. Give a string, a pair of them, or an object with `text`.")
    return [text.encode(errors="replace").decode() for text in texts]  # JSON can hold half of a character
