"""CTC lets a symbol begin or end a step sooner or later. That swings with any rounding, and changes no text.

So the classes that spell the same text at a step are judged by their sum. PP-OCR's recogniser needs this.
"""

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances.base import Allowance, Errors
from paritygate.pipeline.gate.axes import class_axis
from paritygate.pipeline.gate.texts import changed_lines
from paritygate.pipeline.runtime.texts import as_lines


def forgives(errors: Errors) -> Array | None:
    subject, blank = errors.subject, errors.subject.settings.blank
    if subject.settings.kind != "sequence" or blank is None or not subject.profile.probabilities:
        return None
    axis = class_axis(subject.name, subject.settings, errors.expected.shape)
    # A blank that is no class is reported when the lines are decoded.
    return timing_error(errors.expected, errors.found, axis, blank) if blank < errors.expected.shape[axis] else None


def timing_error(expected: Array, error: Array, axis: int, blank: int) -> Array:
    """The part of `error` that only moves probability between such classes. A line whose text changes has none."""
    expected, error = (np.moveaxis(one, axis, -1) for one in (expected, error))
    best, picked = (as_lines(np.atleast_1d(one.argmax(-1))) for one in (expected, expected + error))
    before, after = (np.pad(best, [(0, 0), (1, 1)], constant_values=blank)[:, part] for part in (np.s_[:-2], np.s_[2:]))
    is_blank, goes_on, has_begun = best == blank, after == best, before == best
    others = [  # a step at the edge of a symbol may go to its neighbour, unless that joins or parts two of a kind
        np.where(np.where(is_blank, before != after, goes_on), before, best),
        np.where(np.where(is_blank, before != after, has_begun), after, best),
        np.where(goes_on != has_begun, blank, best),
    ]
    classes = np.sort(np.stack([best, *others], -1), -1)
    distinct = np.diff(classes, prepend=-1) > 0
    timing = np.zeros((*best.shape, error.shape[-1]))
    shares, errors = (np.take_along_axis(one.reshape(timing.shape), classes, -1) for one in (expected, error))
    total_share, total_error = ((one * distinct).sum(-1, keepdims=True) for one in (shares, errors))
    is_free = (distinct.sum(-1, keepdims=True) > 1) & ~changed_lines(best, picked, blank)[:, None, None]
    np.put_along_axis(timing, classes, is_free * (errors - shares * total_error / np.maximum(total_share, 1e-30)), -1)
    return np.moveaxis(timing.reshape(error.shape), -1, axis)


RULE = Allowance("ctc_timing", "probabilities that moved between CTC classes which spell the same", Errors, forgives)
