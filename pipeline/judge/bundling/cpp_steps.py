"""Holding a bundle's C++ to its Python: from a sample's own files to the runtime, and from the outputs to answers."""

import json
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.bundle.selftest import levels_allowed
from paritygate.pipeline.cpp.programs import failure, read_tensors, run, write_tensors
from paritygate.pipeline.runtime.contract import Refused
from paritygate.pipeline.runtime.inputs import read_inputs
from paritygate.pipeline.runtime.program import answers_for
from paritygate.pipeline.runtime.streams import run_stream
from paritygate.pipeline.runtime.tensors import as_file_takes, with_tail
from paritygate.schemas.bundle import Bundle

_LEVEL = 0.01  # the share of one level of a pixel by which normalising may round otherwise


@dataclass(frozen=True)
class Case:
    """`given` holds a photo, as height × width × channels, or a tensor for each input that is no state.

    `replayed` holds the outputs of the model's file for each call.
    """

    given: Mapping[str, Array]
    replayed: Sequence[Arrays]


class StepCheck:
    """`program` is what `compile_with_replay` made. `are_tied` says whether two sets of outputs differ only at ties."""

    def __init__(
        self, program: Path, bundle: Bundle, are_tied: Callable[[Arrays, Arrays], bool], workspace: Workspace
    ) -> None:
        self._program, self._bundle, self._are_tied, self._workspace = program, bundle, are_tied, workspace
        self._spec, self._folder = bundle.model_dump(), workspace.scratch
        for port in self._spec["inputs"]:
            port["noise"] = None  # both sides get the sample's

    def require_same(self, case: Case) -> bool:
        """Returns whether the input is accepted. It raises ToolError, naming the step, if the C++ differs."""
        folder, spec, photos = self._folder, self._spec, dict[str, Array]()
        files = [self._write(at, name, array) for at, (name, array) in enumerate(case.given.items())]
        names = [port.name for port in self._bundle.outputs]
        write_tensors(folder / "replayed.npy", (call[name] for call in case.replayed for name in names))
        done = run([self._program, "predict", folder, *files, "--save", folder / "outputs.npy"], self._workspace)
        try:
            with redirect_stderr(StringIO()):
                inputs = read_inputs(files, [], spec, folder, photos)
        except Refused:
            self._require(done.returncode == 2, "it takes an input that run.py refuses")
            return False
        self._require(not done.returncode, f"it fails ({failure(done)})")
        fed, calls = read_tensors(folder / "fed.npy"), iter(case.replayed)
        got, steps = read_tensors(folder / "outputs.npy"), list[Arrays]()

        def call(own: Arrays) -> Arrays:
            self._require_fed(own, fed)
            wanted = with_tail(spec, next(calls))
            steps.append({port.name: next(got) for port in self._bundle.interface.results})
            is_same = all(_are_close(steps[-1][name], one) for name, one in wanted.items())
            self._require(is_same or self._are_tied(wanted, steps[-1]), "its tail gives other outputs")
            return steps[-1]

        outputs = run_stream(call, inputs, spec["state"]) if spec["state"] else call(inputs)
        answers = answers_for(inputs, outputs, photos, [], spec, folder)
        self._require(_is_same_answer(json.loads(done.stdout), answers), "it decodes other answers")
        return True

    def _write(self, number: int, name: str, array: Array) -> Path:
        takes_pixels = any(port.pixels for port in self._bundle.inputs if port.name == name)
        if not (takes_pixels and array.dtype == np.uint8 and array.ndim == 3):
            np.save(path := self._folder / f"{number}.npy", np.ascontiguousarray(array))
            return path
        header = f"P{5 if array.shape[2] == 1 else 6} {array.shape[1]} {array.shape[0]} 255\n"
        (path := self._folder / f"{number}.ppm").write_bytes(header.encode() + array.tobytes())
        return path

    def _require_fed(self, inputs: Arrays, fed: Iterator[Array]) -> None:
        for port, described in zip(self._bundle.inputs, self._spec["inputs"], strict=True):
            wanted, got, slack = as_file_takes(inputs[port.name], described), next(fed), 0.0
            if port.pixels:
                level = 1 if port.pixels.built_in else max(port.pixels.norm)
                slack = (levels_allowed(port.pixels.resize) + _LEVEL) * level
            is_same = got.shape == wanted.shape and np.allclose(got, wanted, rtol=1e-6, atol=slack, equal_nan=True)
            self._require(is_same, f'it prepares the input "{port.name}" otherwise')

    def _require(self, holds: bool, problem: str) -> None:
        if not holds:
            raise ToolError(problem, self._workspace.log)


def _are_close(got: Array, wanted: Array) -> bool:
    finite = np.abs(wanted[np.isfinite(wanted)].astype(np.float64))
    slack = 1e-5 * float(finite.mean()) if finite.size and wanted.dtype.kind == "f" else 0
    return got.shape == wanted.shape and np.allclose(got, wanted, rtol=1e-5, atol=slack, equal_nan=True)


def _is_same_answer(got: Any, wanted: Any) -> bool:
    """`got` is parsed JSON, in which a value that is not finite is null."""
    if isinstance(wanted, np.ndarray):
        own = np.array(got, np.float64).ravel()
        return _are_close(own, np.where(np.isfinite(wanted), wanted, np.nan).ravel())
    if isinstance(wanted, dict):
        return (
            isinstance(got, dict) and list(got) == list(wanted) and _is_same_answer([*got.values()], [*wanted.values()])
        )
    if isinstance(wanted, list):
        if not isinstance(got, list) or len(got) != len(wanted):
            return False
        return (all(isinstance(one, int) for one in wanted) and got == wanted) or all(map(_is_same_answer, got, wanted))
    if isinstance(wanted, float):
        return bool(np.isclose(np.nan if got is None else got, wanted, rtol=1e-4, atol=1e-6, equal_nan=True))
    if isinstance(wanted, str) and isinstance(got, str):
        return unicodedata.normalize("NFC", got) == unicodedata.normalize("NFC", wanted)
    return bool(got == wanted)
