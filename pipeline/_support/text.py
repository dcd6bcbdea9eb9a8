"""Making numbers and the user's names fit for a terminal or for Markdown."""

import re


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.6f}" if 0.999 < value <= 1 else f"{value:.4f}" if 0.99 < value < 1 else f"{value:.3g}"


def printable(line: str) -> str:
    """File and layer names are the user's or a model's; they must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in line)


def as_markdown(line: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~!#$@])", r"\\\1", printable(str(line)))
