"""A last activation that is missing, or applied once too often."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from paritygate.pipeline._support.arrays import Array, rms
from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Evidence, Finding, Part, Scales
from paritygate.pipeline.runtime.tail import TAIL_OPERATORS
from paritygate.schemas.verdict import Cause


def test(case: Case) -> Iterator[Finding]:
    for part, expected, got in case.wrong_pairs():
        if found := wrong_activation(expected, got, case.scales, part):
            text, evidence = found
            fix = "Apply the activation exactly once: either in the graph or in the application."
            cause = Cause(kind="activation", message=f"In {part} {text} ({evidence}).", fix=fix)
            yield Finding(cause, evidence.after, frozenset([part.output]), at_first_wrong_layer=True)


def wrong_activation(expected: Array, got: Array, scales: Scales, part: Part) -> tuple[str, Evidence] | None:
    """A phrase and the evidence for the activation whose absence or repetition best explains `got`, if any does."""
    found = []
    for name, function in _activations(expected.shape):
        if evidence := scales.pair(expected, got, expected, function(got), part):
            found.append((f"a {name} is missing: applying it mends the values", evidence))
        predicted = function(expected)
        # Squashed twice, any two outputs look alike. So the variation between samples must be reproduced too.
        follows = len(got) == 1 or rms(_varying(predicted - got)) < 0.7 * rms(_varying(predicted))
        if follows and (evidence := scales.pair(expected, got, predicted, got, part)):
            found.append((f"a {name} is applied once too often: applying it to the reference reproduces it", evidence))
    return min(found, key=lambda one: one[1].after, default=None)


def _varying(values: Array) -> Array:
    return values - values.mean(0)


def _activations(shape: tuple[int, ...]) -> Iterator[tuple[str, Callable[[Array], Array]]]:
    yield "sigmoid", lambda values: 0.5 + 0.5 * np.tanh(values / 2)
    yield "tanh", np.tanh
    yield "ReLU", lambda values: np.maximum(values, 0)
    for axis in range(1, len(shape)):
        if shape[axis] > 1:
            yield f"softmax over axis {axis - 1}", partial(TAIL_OPERATORS["Softmax"], axis=axis)
