"""Rounding weights as GPTQ does: later weights make up for each one's error in the layer's output."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from paritygate.pipeline._support.arrays import Array

DAMPING = 0.03  # of the inputs' mean variance; it keeps the result from leaning on chance correlations
_AT_ONCE, _TOP = 32, 127


def rounded_levels(exact: Array, covariances: Sequence[Array]) -> Array:
    """Whole numbers from -127 to 127 for `exact`, which is outputs × inputs in steps.

    `covariances` are those of consecutive blocks of inputs. With none, each weight is rounded to the nearest. A weight
    at the end of its row's range stays there, since a converter finds the row's step again from it.
    """
    levels, start = np.round(exact).T.astype(np.float32), 0
    for covariance in covariances:
        end = start + len(covariance)
        if (variance := float(np.trace(covariance)) / len(covariance)) > 1e-30:
            damped = covariance / variance + DAMPING * np.eye(len(covariance))
            levels[start:end] = _compensated(exact[:, start:end].T.astype(np.float32, order="C"), damped)
        start = end
    return levels.T.clip(-_TOP, _TOP).astype(np.int8)


def _compensated(columns: Array, covariance: Array) -> Array:
    # The upper Cholesky factor of the inverse: row i says how the later inputs can stand in for input i.
    try:
        factor = solve_triangular(cholesky(covariance[::-1, ::-1], lower=True)[::-1, ::-1], np.eye(len(covariance)))
    except np.linalg.LinAlgError:  # inputs so far from zero that float32 has lost their variation
        return np.round(columns)
    shares = (factor / np.diag(factor)[:, None]).astype(np.float32)
    levels = np.round(columns)
    is_pinned = np.abs(levels) >= _TOP
    for start in range(0, len(columns), _AT_ONCE):
        end = min(start + _AT_ONCE, len(columns))
        errors = np.zeros_like(columns[start:end])
        for at in range(start, end):
            wanted = columns[at] - shares[start:at, at] @ errors[: at - start]
            levels[at] = np.where(is_pinned[at], levels[at], np.round(wanted).clip(-_TOP, _TOP))
            errors[at - start] = wanted - levels[at]
        columns[end:] -= shares[start:end, end:].T @ errors
    return levels
