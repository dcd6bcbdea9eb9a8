"""Making numbers and the user's names fit for a terminal or for Markdown."""

import re


def number(value: float | None) -> str:
    """A figure for a person to read, with more digits near 1, where cosines lie."""
    if value is None:
        return "-"
    return f"{value:.6f}" if 0.999 < value <= 1 else f"{value:.4f}" if 0.99 < value < 1 else f"{value:.3g}"


def score(value: float | None) -> str:
    """A task's metric, to three places."""
    return "-" if value is None else f"{value:.3f}"


def byte_size(size: float) -> str:
    return f"{size / 1e6:.1f} MB" if abs(size) >= 1e5 else f"{size / 1e3:.1f} kB"


def quantity(count: float) -> str:
    """A count to three digits, such as 1.81 G."""
    count = float(f"{count:.3g}")
    scale, unit = next((one for one in ((1e9, " G"), (1e6, " M"), (1e3, " k")) if abs(count) >= one[0]), (1, ""))
    return f"{count / scale:g}{unit}"


def printable(line: str) -> str:
    """The line with `?` for each control character, so that a file's or layer's name cannot steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in line)


def as_markdown(line: object) -> str:
    """The text with Markdown's special characters escaped."""
    return re.sub(r"([\\`*_\[\]<>|&~!#$@])", r"\\\1", printable(str(line)))
