"""Text and class numbers: decoding lines of them, and writing them for a person to read.

The gate takes text as a uint32 array of code points, with zeros up to one length.
"""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from paritygate.pipeline._support.arrays import Array

_SPECIAL = re.compile(r"<.+>|\[[A-Za-z]+\]")  # tokens such as <pad> and [CLS], which are no text
_ENDS = {"</s>", "<eos>", "<EOS>", "<|endoftext|>", "[SEP]", "[s]"}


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


def as_lines(steps: Array) -> Array:
    """Lines × steps. The steps run along the last axis that is longer than one."""
    return steps.reshape(-1, next((length for length in reversed(steps.shape) if length > 1), 1))


def decoded(line: Array, blank: int | None) -> Array:
    """With a blank, as CTC reads it: repeats are merged, and then blanks dropped."""
    return line if blank is None else line[np.append(True, line[1:] != line[:-1]) & (line != blank)]


def changed_lines(expected: Array, got: Array, blank: int | None) -> Array:
    pairs = zip(expected, got, strict=True)
    return np.array([not np.array_equal(decoded(one, blank), decoded(other, blank)) for one, other in pairs])


def class_name(names: Sequence[str], number: float) -> str:
    return names[int(number)] if 0 <= number < len(names) else f"class {number:g}"


def spelled(alphabet: Sequence[str], numbers: Iterable[float]) -> str:
    """The text up to a token that ends it. A tokenizer's marks for the start or the middle of a word are resolved."""
    symbols = (alphabet[int(number)] if 0 <= number < len(alphabet) else "\ufffd" for number in numbers)
    pieces = [one for one in itertools.takewhile(lambda one: one not in _ENDS, symbols) if not _SPECIAL.fullmatch(one)]
    text = " ".join(pieces).replace(" ##", "") if "[CLS]" in alphabet[:200] else "".join(pieces)
    return unicodedata.normalize("NFC", re.sub("[▁Ġ]", " ", text)).strip()
