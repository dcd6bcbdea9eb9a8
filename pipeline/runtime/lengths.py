"""The lengths that a contract accepts for a dynamic dimension, and a contract in words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

MOST_SIZES_NAMED = 4


def has_length(lengths: dict[str, Any], length: int) -> bool:
    return bool(
        lengths["min"] <= length <= (lengths["max"] or length) and length % lengths["step"] in lengths["remainders"]
    )


def describe_contract(contract: dict[str, Any]) -> str:
    """The accepted sizes and values. It is empty if they are simply those of the inputs' shapes and types."""
    values = [describe_values(name, *ends) for name, ends in contract["values"].items()]
    return "; ".join([describe_sizes(contract)] * bool(contract["dimensions"]) + values)


def describe_sizes(contract: dict[str, Any]) -> str:
    """The accepted sizes in words."""
    own = {name: _describe(lengths) for name, lengths in contract["dimensions"].items()}
    for name, one in contract["sums"].items():
        own[name] = f"= {' + '.join(one['of'])}" + f" {'+' if one['plus'] > 0 else '-'} {abs(one['plus'])}" * bool(
            one["plus"]
        )
    said = " and ".join(f"{name} {lengths}" for name, lengths in own.items())
    more = [describe_size(size) for size in contract["sizes"][:MOST_SIZES_NAMED]]
    return "; or ".join([said, *more, *["others that model.json lists"] * (len(contract["sizes"]) > len(more))])


def describe_values(name: str, least: int, greatest: int) -> str:
    return f"{name} from {least} to {greatest}" if least < greatest else f"only {least} in {name}"


def _describe(lengths: dict[str, Any]) -> str:
    least, most, step, remainders = (lengths[key] for key in ("min", "max", "step", "remainders"))
    said = str(least) if least == most else f"from {least} to {most}" if most else f"of {least} or more"
    if len(remainders) > 1:
        return f"{said} that leaves {', '.join(map(str, remainders[:-1]))} or {remainders[-1]} if divided by {step}"
    return said + f" in steps of {step}" * (step > 1)


def describe_size(size: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={length}" for name, length in size.items())
