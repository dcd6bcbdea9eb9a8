"""Between the names that labels use and a model's class numbers."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from paritygate.pipeline._support.errors import UserError, choose_from, some
from paritygate.schemas.params import Output

_WHOLE = re.compile(r"(-?\d{1,9})([.,]0*)?")  # a spreadsheet may write 3 as 3.0 or 3,0
_WORDNET = re.compile(r"(n\d{8})[ _](.*)")


def whole_number(text: str) -> int | None:
    return int(found[1]) if (found := _WHOLE.fullmatch({"true": "1", "false": "0"}.get(text.lower(), text))) else None


class ClassNumbers:
    """`stated` is names in their order, and `found` those that the labels use. `count` is None if it is not known."""

    def __init__(self, name: str, settings: Output, stated: Sequence[str], found: Iterable[str], count: int | None):
        self._key, self._labels, self._count = f"outputs.{name}.names", settings.labels, count
        distinct = list({_plain(one): one for one in found}.values())
        names = list(stated) or (distinct if any(whole_number(one) is None for one in distinct) else [])
        if stated and count and len(names) != count:
            raise UserError(f"{self._key}: {len(names)} names for {count} classes. Give one for each, in their order.")
        if names and count and len(names) != count:
            raise UserError(
                f"{self._labels} names {len(names)} classes ({some(names, 4)}), but the model has {count}, so their "
                f"numbers are not known. Set {self._key} to a file with every class's name, in the model's order."
            )
        self.names = [_shortened(one) for one in names]
        self._numbers: dict[str, list[int]] = defaultdict(list)
        for number, one in enumerate(names):
            self._numbers[_plain(one)].append(number)
        whole = set(self._numbers)
        for number, one in enumerate(names):
            for alias in _aliases(one) - whole:
                self._numbers[alias].append(number)

    def knows(self, text: str) -> bool:
        return _plain(text) in self._numbers or whole_number(text) is not None

    def of(self, text: str) -> int:
        """The number for a name or a number. A negative one means that there is no label."""
        numbers, number = self._numbers.get(_plain(text), []), whole_number(text)
        if len(numbers) == 1:
            return numbers[0]
        if numbers:
            raise UserError(f"{self._labels}: `{text}` names the classes {numbers}. Write its number instead.")
        if number is None:
            hint = choose_from(text, self.names)
            hint = hint if len(hint) < 300 else f"Write it as {self._key} does."
            raise UserError(f"{self._labels}: there is no class `{text}`. {hint}")
        if self._count and number >= self._count:
            raise UserError(
                f"{self._labels} has class {number}, but the model's are 0 to {self._count - 1}. Correct it."
            )
        return number


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


def _aliases(name: str) -> set[str]:
    """ImageNet's lists have lines such as `n01440764 tench, Tinca tinca`."""
    found = _WORDNET.fullmatch(name)
    parts = [*found.groups(), *found[2].split(",")] if found else name.split(",")
    return {_plain(part) for part in parts}


def _shortened(name: str) -> str:
    return found[2].partition(",")[0] if (found := _WORDNET.fullmatch(name)) else name
