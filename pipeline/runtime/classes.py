"""From scores to the best classes, or to the labels that are on. `decoder` is an entry of model.json's `decoders`."""

from __future__ import annotations

from typing import Any

import numpy as np

TOP = 5


def class_name(names: Any, number: float) -> str:
    return names[int(number)] if 0 <= number < len(names) else f"class {number:g}"


def as_class(names: list[str], number: Any, score: Any) -> dict[str, Any]:
    return {"index": int(number), "label": class_name(names, number), "score": float(f"{score:.6g}")}


def as_numbers(output: Any) -> Any:
    """Class numbers. A runtime may give them as floats."""
    return np.round(output.astype(np.float64)).astype(np.int64)


def as_rows(output: Any, axis: int) -> Any:
    """Positions × classes."""
    return np.moveaxis(output, axis, -1).reshape(-1, output.shape[axis]).astype(np.float64)


def sigmoid(logits: Any) -> Any:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def softmax(rows: Any) -> Any:
    with np.errstate(invalid="ignore"):  # a row that is masked whole has no probabilities
        powers = np.exp(rows - rows.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def best_classes(output: Any, decoder: dict[str, Any]) -> tuple[Any, Any]:
    """Each position's best classes, and their probabilities. A single score stands for the classes 0 and 1."""
    if decoder["values"] == "numbers":
        numbers = as_numbers(output).reshape(-1, 1)
        return numbers, np.ones(numbers.shape)
    rows, are_logits = as_rows(output, decoder["axis"]), decoder["values"] == "logits"
    if rows.shape[1] == 1:
        yes = sigmoid(rows) if are_logits else rows
        best, probabilities = np.where(rows > decoder["threshold"], [1, 0], [0, 1]), np.hstack([1 - yes, yes])
    else:
        best, probabilities = np.argsort(-rows, 1, kind="stable")[:, :TOP], softmax(rows) if are_logits else rows
    return best, np.take_along_axis(probabilities, best, 1)


def labels_on(output: Any, decoder: dict[str, Any]) -> list[tuple[Any, Any]]:
    """For each position, the classes that are above the threshold, best first, and their probabilities."""
    if decoder["values"] == "numbers":
        return [(as_numbers(output).ravel(), np.ones(output.size))]
    found = []
    for row in as_rows(output, decoder["axis"]):
        on = np.argsort(-row, kind="stable")[: np.sum(row > decoder["threshold"])]
        found.append((on, sigmoid(row[on]) if decoder["values"] == "logits" else row[on]))
    return found


def read_classes(output: Any, decoder: dict[str, Any], names: list[str]) -> list[Any]:
    """A list of classes or of labels. With `many`, it is a list of such lists."""
    found = labels_on(output, decoder) if decoder["kind"] == "labels" else zip(*best_classes(output, decoder))
    positions = [[as_class(names, *pair) for pair in zip(*one)] for one in found]
    return positions if decoder["many"] else [one for position in positions for one in position]
