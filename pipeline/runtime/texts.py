"""From class numbers to text, and from a tag for each token to spans of a text."""

from __future__ import annotations

import itertools
import re
import unicodedata
from typing import Any

import numpy as np

from .classes import as_numbers, best_classes, class_name

_SPECIAL = re.compile(r"<.+>|\[[A-Za-z]+\]")  # tokens such as <pad> and [CLS], which are no text
_ENDS = {"</s>", "<eos>", "<EOS>", "<|endoftext|>", "[SEP]", "[s]"}
_TAG = re.compile(r"(?:([BILUES])[-_])?(.*)", re.DOTALL)  # the place in a span: its beginning, inside or last word


def as_lines(steps: Any) -> Any:
    """Lines × steps. The steps run along the last axis that is longer than one."""
    return steps.reshape(-1, next((length for length in reversed(steps.shape) if length > 1), 1))


def decoded(line: Any, blank: int | None) -> Any:
    """With a blank, as CTC reads it: repeats are merged, and then blanks dropped."""
    return line if blank is None else line[np.append(True, line[1:] != line[:-1]) & (line != blank)]


def piece(alphabet: Any, number: float) -> str | None:
    """What a class adds to a text, or None if it ends it. A tokenizer's marks for words are resolved."""
    symbol = alphabet[int(number)] if 0 <= number < len(alphabet) else "\ufffd"
    if symbol in _ENDS or _SPECIAL.fullmatch(symbol):
        return None if symbol in _ENDS else ""
    if "[CLS]" in alphabet[:200]:
        return symbol[2:] if symbol.startswith("##") else f" {symbol}"
    return re.sub("[▁Ġ]", " ", symbol)


def spelled(alphabet: Any, numbers: Any) -> str:
    pieces: Any = itertools.takewhile(lambda one: one is not None, (piece(alphabet, one) for one in numbers))
    return unicodedata.normalize("NFC", "".join(pieces)).strip(" \t\r\n")


def read_lines(output: Any, decoder: dict[str, Any]) -> list[list[int]]:
    """The class numbers of each line."""
    steps = as_numbers(output) if decoder["values"] == "numbers" else output.argmax(decoder["axis"])
    return [decoded(line, decoder["blank"]).tolist() for line in as_lines(np.atleast_1d(steps))]


def read_sequence(output: Any, decoder: dict[str, Any], alphabet: list[str]) -> str | list[int]:
    """The text or, with no alphabet, its class numbers."""
    lines = read_lines(output, decoder)
    return "\n".join(spelled(alphabet, line) for line in lines) if alphabet else list(itertools.chain(*lines))


def read_spans(
    output: Any, decoder: dict[str, Any], names: list[str], words: list[tuple[int, int, int]], text: str
) -> Any:
    """The tagged spans. Each of the `words` is its first token, whose tag it takes, and its start and end in `text`."""
    best, scores = best_classes(output, decoder)
    spans: list[dict[str, Any]] = []
    open_label = None
    for token, start, end in words:
        place, label = _TAG.findall(class_name(names, best[token, 0]))[0]
        if label != "O" and (label != open_label or place in ("B", "U", "S")):
            spans.append({"label": label, "score": [], "start": start})
        if label != "O":
            spans[-1].update(end=end, text=text[spans[-1]["start"] : end])
            spans[-1]["score"].append(scores[token, 0])
        open_label = None if place in ("L", "E", "U", "S") else label
    return [{**span, "score": float(f"{np.mean(span['score']):.6g}")} for span in spans]
