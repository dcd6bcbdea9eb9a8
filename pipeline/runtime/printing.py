"""Printing a model's answers, for a person or as JSON."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

import numpy as np

MOST_VALUES_SHOWN = 8


def reserve_output() -> Any:
    """Returns standard output, and sends all that is printed from now on to standard error: runtimes print banners."""
    sys.stdout.flush()
    own = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace")
    os.dup2(2, 1)
    return own


def print_answers(answers: dict[str, Any], as_json: bool, stream: Any) -> None:
    if as_json:
        print(json.dumps(answers, default=_as_lists), file=stream, flush=True)
        return
    shown: list[Any] = []  # boxes and scores in two outputs have one answer
    for name, answer in answers.items():
        if answer is not None and not any(answer is other for other in shown):
            print(f"{printable(name)}{_describe(answer)}", file=stream, flush=True)
            shown += [answer] * isinstance(answer, list)


def _as_lists(array: Any) -> Any:
    """JSON has no NaN or infinity, so those are null."""
    return np.ma.masked_array(array, ~np.isfinite(array)).tolist()


def printable(text: str) -> str:
    return "".join(one if one.isprintable() or one == "\n" else ascii(one)[1:-1] for one in text)


def _describe(answer: Any) -> str:
    if isinstance(answer, str):
        return f": {printable(answer)}"
    if isinstance(answer, np.ndarray):
        if answer.size <= MOST_VALUES_SHOWN:
            return f" {list(answer.shape)}: {', '.join(format(one, '.6g') for one in answer.ravel().tolist())}"
        low, high = float(answer.min()), float(answer.max())
        return f" {list(answer.shape)}: from {low:.4g} to {high:.4g} at index {answer.argmax()}"
    if not answer or isinstance(answer[0], int):
        return f": {' '.join(map(str, answer)) or 'nothing'}"
    if isinstance(answer[0], dict):
        return ":" + "".join(f"\n  {_describe_one(one)}" for one in answer)
    return ":" + "".join(f"\n  {at}: {_in_one_line(one)}" for at, one in enumerate(answer))  # positions, or steps


def _in_one_line(answer: Any) -> str:
    return "; ".join(" ".join(line.split()) for line in _describe(answer)[1:].strip().splitlines())


def _describe_one(found: dict[str, Any]) -> str:
    label = printable(found["label"])
    if "share" in found:
        return f"{found['share']:6.1%}  {label}"
    said = f"{found['score']:.3f}  {label}"
    if "box" in found:
        form = ".0f" if max(found["box"]) > 2 else ".3f"
        said += f"  [{', '.join(format(one, form) for one in found['box'])}]"
    return said + (f"  {printable(found['text'])}" if "text" in found else "")
