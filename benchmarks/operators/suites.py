"""The three suites together."""

from collections.abc import Callable, Iterator

from benchmarks.operators.cases import Case
from benchmarks.operators.from_onnx import node_cases
from benchmarks.operators.from_torch import module_cases, operator_cases


def all_cases(wanted: Callable[[str], bool]) -> Iterator[Case]:
    """The cases whose key, such as `OpInfo.gather`, is wanted."""
    for cases in node_cases, module_cases, operator_cases:
        yield from cases(wanted)
