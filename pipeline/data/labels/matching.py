"""Matching the names in a file of labels to the samples."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.data.listing import ARRAY_SUFFIXES, AUDIO_SUFFIXES, IMAGE_SUFFIXES

_SUFFIXES = IMAGE_SUFFIXES | ARRAY_SUFFIXES | AUDIO_SUFFIXES | {".txt"}
_ROW = re.compile(r"(.*)\[(\d+)\]")  # of a stacked array, as in values.npy[3]
_MASK_ENDING = re.compile(r"[_.-](masks?|labels?|seg|gt)$")
Fit = tuple[int, bool, bool]  # the parts that agree, then whether the suffix does, and the letter case


class _Name:
    """A path's parts from last to first, without suffix, letter case or leading zeros, which spreadsheets lose."""

    def __init__(self, text: str, of_a_mask: bool = False) -> None:
        row = _ROW.fullmatch(text)
        path = PurePosixPath(unicodedata.normalize("NFC", "/".join(row.groups()) if row else text).replace("\\", "/"))
        self.suffix = path.suffix.lower() if path.suffix.lower() in _SUFFIXES else ""
        self.stem = path.name[: len(path.name) - len(self.suffix)]
        stem = _MASK_ENDING.sub("", self.stem.casefold()) if of_a_mask else self.stem.casefold()
        folders = [part.casefold() for part in reversed(path.parent.parts) if part not in ("/", "..")]
        self.parts = [stem.lstrip("0") or "0" if stem.isdigit() else stem, *folders]

    def fit(self, other: "_Name", loosely: bool) -> Fit | None:
        pairs = list(zip(self.parts, other.parts, strict=False))
        agreeing = next((at for at, (one, another) in enumerate(pairs) if one != another), len(pairs))
        if agreeing < len(pairs) and not loosely:
            return None
        return agreeing, self.suffix == other.suffix, self.stem == other.stem


def has_suffix(text: str) -> bool:
    """Whether it ends as the name of a sample's file does."""
    return text[text.rfind(".") :].lower() in _SUFFIXES


def sample_test(samples: Iterable[str]) -> Callable[[str], bool]:
    """A function that says whether a name could mean one of the samples."""
    stems = {_Name(sample).parts[0] for sample in samples}
    return lambda name: 0 < len(name) < 1000 and _Name(name).parts[0] in stems


def match_names(
    written: Iterable[str], samples: Sequence[str], others: Sequence[str], path: Path, masks: bool = False
) -> dict[str, str]:
    """By sample, the name in `written` that means it. It raises UserError where that is ambiguous.

    One path must end as the other does. Only if no two do, among the `others` too, is a folder taken to be renamed.
    """
    names = list(written)
    for loosely, of_a_mask in (False, False), (True, False), *([(False, True), (True, True)] if masks else []):
        if fits := list(_fits(names, samples, loosely, of_a_mask)):
            return _best(fits, path)
        if not loosely and any(_fits(names, others, False, of_a_mask)):
            break
    return {}


def unmatched(written: Iterable[str], samples: Sequence[str], masks: bool = False) -> list[str]:
    """The names that could mean none of the samples."""
    names = list(written)
    fitting = {name for of_a_mask in {False, masks} for _, name, _ in _fits(names, samples, True, of_a_mask)}
    return [name for name in names if name not in fitting]


def _fits(
    written: Sequence[str], samples: Sequence[str], loosely: bool, of_a_mask: bool
) -> Iterator[tuple[Fit, str, str]]:
    by_stem: dict[str, list[tuple[str, _Name]]] = defaultdict(list)
    for sample in samples:
        by_stem[(parsed := _Name(sample)).parts[0]].append((sample, parsed))
    for name in written:
        own = _Name(name, of_a_mask)
        yield from ((fit, name, sample) for sample, one in by_stem[own.parts[0]] if (fit := own.fit(one, loosely)))


def _best(fits: list[tuple[Fit, str, str]], path: Path) -> dict[str, str]:
    by_name: dict[str, tuple[Fit, str]] = {}
    by_sample: dict[str, tuple[Fit, str]] = {}
    for fit, name, sample in sorted(fits, reverse=True):
        as_good_sample, as_good_name = by_name.get(name), by_sample.get(sample)
        if as_good_sample and as_good_sample[0] == fit and not as_good_name:
            both = f"{sample} or {as_good_sample[1]}"
            raise UserError(f"{path}: `{name}` could be {both}. Write it with its folder and its suffix.")
        if as_good_name and as_good_name[0] == fit and not as_good_sample:
            raise UserError(f"{path}: both `{name}` and `{as_good_name[1]}` could be {sample}. Remove one.")
        if not as_good_sample and not as_good_name:
            by_name[name], by_sample[sample] = (fit, sample), (fit, name)
    return {sample: name for sample, (_, name) in by_sample.items()}
