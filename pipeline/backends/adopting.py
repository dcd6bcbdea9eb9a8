"""Pairing the inputs and outputs of a file that was converted elsewhere with the model's."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.errors import GateError, UserError, some
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.schemas.ports import Interface, Port
from paritygate.schemas.verdict import Cause


class InputMismatch(GateError):
    """The file's input has another shape than the model's, so it cannot be run at all."""

    def __init__(self, cause: Cause) -> None:
        super().__init__(cause.message)
        self.cause = cause


@dataclass(frozen=True)
class Adoption:
    """A file that was converted elsewhere, the model's own ports, and one sample with the reference's outputs."""

    file: Path
    wanted: Interface
    sample: Arrays
    expected: Arrays
    workspace: Workspace

    def probing(self, inputs: Sequence[str], outputs: Sequence[str]) -> Interface:
        """The ports for a first run of the file.

        Inputs pair by name or else in order; outputs keep the file's names.
        """
        ports = {port.name: port for port in self.wanted.inputs}
        if not set(inputs) <= set(ports) and len(inputs) != len(ports):
            raise UserError(f"{self.file} takes {some(list(inputs))}, but the model takes {some(list(ports))}.")
        names = inputs if set(inputs) <= set(ports) else ports
        return Interface(
            inputs=[
                ports[name].model_copy(update={"runtime_name": own}, deep=True)
                for name, own in zip(names, inputs, strict=True)
            ],
            outputs=[Port(name=name, runtime_name=name, shape=["any"], dtype="float32") for name in outputs],
        )

    def paired(self, probing: Interface, got: Arrays) -> Interface:
        """The file's ports under the model's names. Outputs pair by name, then by size, then in order."""
        free, chosen = {port.name: port for port in probing.outputs}, {}
        wanted = {port.name: port for port in self.wanted.outputs}
        for name in [name for name in wanted if name in free]:
            chosen[name] = free.pop(name)
        for by_size in True, False:
            for name in [name for name in wanted if name not in chosen]:
                fitting = [own for own in free if not by_size or got[own].size == self.expected[name].size]
                if fitting:
                    chosen[name] = free.pop(fitting[0])
        outputs = [
            chosen[name].model_copy(update={"name": name, "shape": port.shape})
            for name, port in wanted.items()
            if name in chosen
        ]
        return Interface(inputs=probing.inputs, outputs=outputs)


def in_natural_order(names: Iterable[str]) -> list[str]:
    """The names sorted with their numbers as numbers, so that out2 comes before out10."""
    return sorted(names, key=lambda name: [(len(part), part) for part in re.split(r"(\d+)", name)])


def require_shapes(interface: Interface, declared: Mapping[str, Sequence[object]]) -> None:
    """Raises InputMismatch if the file declares another shape for an input than the model takes."""
    for port in interface.inputs:
        own = list(declared.get(port.runtime_name) or port.shape)
        fixed = [(a, b) for a, b in zip(own, port.shape, strict=False) if isinstance(a, int) and isinstance(b, int)]
        if len(own) == len(port.shape) and all(a == b or a <= 0 for a, b in fixed):
            continue
        kind = _mismatch_kind(own, port)
        message = f'The file declares input "{port.runtime_name}" as {own}, where the model takes {port.shape}.'
        raise InputMismatch(Cause(kind=kind, message=message, fix=f"Convert it again with the shape {port.shape}."))


def _mismatch_kind(declared: list[object], port: Port) -> str:
    swapping = (0, 2, 1, 3) if port.layout == "nhwc" else (0, 1, 3, 2)
    if port.layout and declared == [port.shape[axis] for axis in swapping]:
        return "input_hw_swapped"
    if sorted(map(str, declared)) == sorted(map(str, port.shape)):
        return "input_layout"
    return "resize" if port.layout else "unknown"
