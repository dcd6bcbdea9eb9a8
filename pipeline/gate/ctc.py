"""Setting aside where CTC lets a symbol begin and end. That swings with any rounding, and changes no text."""

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.decisions.lines import as_lines, changed_lines


def with_reference_timing(expected: Array, got: Array, axis: int, blank: int) -> Array:
    """`got`, with each step's probability shared out as in `expected` among the classes that spell the same there.

    Their sum stays the candidate's, and so does all of a line that reads otherwise.
    """
    wanted, own = (np.moveaxis(one, axis, -1) for one in (expected, got))
    best, picked = (as_lines(np.atleast_1d(one.argmax(-1))) for one in (wanted, own))
    before, after = (np.pad(best, [(0, 0), (1, 1)], constant_values=blank)[:, part] for part in (np.s_[:-2], np.s_[2:]))
    is_blank, goes_on, has_begun = best == blank, after == best, before == best
    others = [  # a step at the edge of a symbol may go to its neighbour, unless that joins or parts two of a kind
        np.where(np.where(is_blank, before != after, goes_on), before, best),
        np.where(np.where(is_blank, before != after, has_begun), after, best),
        np.where(goes_on != has_begun, blank, best),
    ]
    classes = np.sort(np.stack([best, *others], -1), -1)
    counted = np.diff(classes, prepend=-1) > 0
    result = own.reshape(*best.shape, -1).astype(np.result_type(own, np.float32))
    shares, held = (np.take_along_axis(one, classes, -1) for one in (wanted.reshape(result.shape), result))
    totals = [(one * counted).sum(-1, keepdims=True) for one in (shares, held)]
    is_free = (counted.sum(-1, keepdims=True) > 1) & ~changed_lines(best, picked, blank)[:, None, None]
    np.put_along_axis(result, classes, np.where(is_free, shares * totals[1] / np.maximum(totals[0], 1e-30), held), -1)
    return np.moveaxis(result.reshape(own.shape), -1, axis)
