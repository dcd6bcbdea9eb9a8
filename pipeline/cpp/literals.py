"""Python values as C++ literals. A user's text goes into the code only through here, and so stays text."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

_PLAIN = re.compile(r"[\w .,:;/'()\[\]{}=+-]", re.ASCII)
_LINE = 110


class Code(str):
    """An expression, which is written as it is."""


def c_string(text: str | None) -> str:
    escaped = (
        chr(byte) if _PLAIN.match(chr(byte)) else f"\\{byte:03o}" for byte in (text or "").encode(errors="replace")
    )
    return '"' + "".join(escaped).replace("\\042", '\\"') + '"'


def literal(value: Any) -> str:
    """None is a null pointer, and a list or a tuple goes in braces."""
    if isinstance(value, str):
        return value if isinstance(value, Code) else c_string(value)
    if isinstance(value, list | tuple):
        return "{" + ", ".join(map(literal, value)) + "}"
    if value is None or isinstance(value, bool):
        return {None: "nullptr", True: "true", False: "false"}[value]
    if isinstance(value, int):
        return {-(2**63): "INT64_MIN", 2**63 - 1: "INT64_MAX"}.get(value, str(value))
    return (
        repr(float(value)) if math.isfinite(value) else {"inf": "INFINITY", "-inf": "-INFINITY"}.get(str(value), "NAN")
    )


def literal_lines(values: Sequence[Any]) -> Iterator[str]:
    """The items of a long list, several to a line."""
    line = ""
    for item in map(literal, values):
        if line and len(line) + len(item) > _LINE:
            yield line.rstrip()
            line = ""
        line += f"{item}, "
    yield line.rstrip()
