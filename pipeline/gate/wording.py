"""Class numbers as a person reads them."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence

_SPECIAL = re.compile(r"<.+>|\[[A-Za-z]+\]")  # tokens such as <pad> and [CLS], which are no text
_ENDS = {"</s>", "<eos>", "<EOS>", "<|endoftext|>", "[SEP]", "[s]"}


def class_name(names: Sequence[str], number: float) -> str:
    return names[int(number)] if 0 <= number < len(names) else f"class {number:g}"


def spelled(alphabet: Sequence[str], numbers: Iterable[float]) -> str:
    """The text up to a token that ends it. A tokenizer's marks for the start or the middle of a word are resolved."""
    symbols = (alphabet[int(number)] if 0 <= number < len(alphabet) else "\ufffd" for number in numbers)
    pieces = [one for one in itertools.takewhile(lambda one: one not in _ENDS, symbols) if not _SPECIAL.fullmatch(one)]
    text = " ".join(pieces).replace(" ##", "") if "[CLS]" in alphabet[:200] else "".join(pieces)
    return unicodedata.normalize("NFC", re.sub("[▁Ġ]", " ", text)).strip()
