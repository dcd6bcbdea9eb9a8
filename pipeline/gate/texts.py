"""Comparing texts, and lines of class numbers.

The gate takes text as a uint32 array of code points, with zeros up to one length.
"""

import unicodedata

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.runtime.texts import decoded


def is_text(array: Array) -> bool:
    return array.dtype == np.uint32 and array.ndim == 1


def as_codes(text: str, length: int) -> Array:
    return np.array([unicodedata.normalize("NFC", text)], f"<U{length}").view(np.uint32)


def as_text(codes: Array) -> str:
    return "".join(map(chr, codes.tolist())).rstrip("\0")


def share_edited(expected: Array, got: Array) -> float:
    """The characters to add, drop or replace, as a share of the longer text."""
    from rapidfuzz.distance.Levenshtein import normalized_distance

    return normalized_distance(as_text(expected), as_text(got))


def changed_lines(expected: Array, got: Array, blank: int | None) -> Array:
    pairs = zip(expected, got, strict=True)
    return np.array([not np.array_equal(decoded(one, blank), decoded(other, blank)) for one, other in pairs])
