"""Running samples through a compiled `predict`. They go in batches, as files, since every adbd can carry those."""

import json
import platform
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.errors import ToolError, Unavailable
from paritygate.pipeline._support.files import link
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import counted, working
from paritygate.pipeline.cpp.cmake import Toolchain, build, host_toolchain
from paritygate.pipeline.cpp.programs import failure, read_tensors, run, write_tensors
from paritygate.pipeline.cpp.project import FOLDER, make_project
from paritygate.pipeline.cpp.tail import NoOperator
from paritygate.pipeline.places.base import Runnable
from paritygate.pipeline.places.blobs import Blob
from paritygate.pipeline.places.cpu import is_arm
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.places.ssh_session import latencies
from paritygate.pipeline.runtime.tensors import as_declared
from paritygate.schemas.bundle import Bundle
from paritygate.schemas.ports import Interface, Port
from paritygate.schemas.verdict import Measured

BATCH_BYTES = 32_000_000  # of inputs at a time, since a device has little room
MOST_IN_A_BATCH = 64


class Machine:
    """This computer. A subclass reaches another one. Paths are those of the machine, within its `folder`."""

    cpu: str | None = None  # described, if its times are worth reporting

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.architecture = workspace, platform.machine()
        self.folder = str(Path(tempfile.mkdtemp(dir=workspace.scratch)).absolute())

    def toolchain(self) -> Toolchain:
        return host_toolchain()

    def put(self, files: Sequence[Path]) -> None:
        """Copies files and folders into its folder."""
        for file in files:
            (there := Path(self.folder, file.name)).unlink(missing_ok=True)
            there.symlink_to(file.absolute())

    def get(self, name: str, file: Path) -> None:
        Path(self.folder, name).replace(file)

    def run(self, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        return run([f"{self.folder}/{program}", *arguments], self.workspace)

    def close(self) -> None:
        """Removes all that was put there."""


def _built(program: str, source: Path, model: Runnable, machine: Machine, workspace: Workspace) -> list[Path]:
    assert model.adapter
    with working(f"Building {program} with {model.tool}'s C++ library"):
        return build(source, model.adapter, machine.toolchain(), program, workspace)


def run_selftest(model: Runnable, target: Path, machine: Machine, workspace: Workspace) -> None:
    try:
        files = [file for file in target.iterdir() if file.name != FOLDER]
        machine.put([*_built("selftest", target / FOLDER, model, machine, workspace), *files])
        if (done := machine.run("selftest", machine.folder)).returncode:
            raise ToolError(f"its selftest fails ({failure(done)})", workspace.log)
    finally:
        machine.close()


class CompiledSession(Session):
    """It has no child process. Its project is made of the model's ports alone, so it checks no contract."""

    def __init__(self, model: Runnable, machine: Machine, ran_on: str, workspace: Workspace) -> None:
        assert model.runtime
        self.interface, self.ran_on, self.options, self.copies = (
            model.interface,
            ran_on,
            dict(model.runtime.options),
            [],
        )
        self.on_arm, self._seconds, self._peak, self._version = is_arm(machine.architecture), list[float](), 0, ""
        self._model, self._machine = model, machine
        self._workspace = replace(workspace, scratch=Path(tempfile.mkdtemp(dir=workspace.scratch)))
        try:
            machine.put([link(file, self._workspace.scratch / file.name) for file in model.files])
            self._build()
        except BaseException:
            machine.close()
            raise

    def _build(self) -> None:
        def shaped(ports: list[Port]) -> list[Port]:
            """A single layer's port states no shape."""
            is_layer = not any(port.shape for port in self.interface.inputs)
            return [port.model_copy(update={"shape": [0]}) if is_layer else port for port in ports]

        model, own, source = self._model, self.interface, self._workspace.scratch / FOLDER
        assert model.adapter
        about = {"backend": model.settings["backend"], "precision": "", "runtime": model.runtime, "vectors": []}
        ports: dict[str, object] = {
            "inputs": shaped(own.inputs),
            "outputs": shaped(own.outputs),
            "tail": own.tail,
            "sizes": [{}],
        }
        bundle = Bundle.model_validate(about | ports | {"files": [file.name for file in model.files]})
        try:
            make_project(self.ran_on, bundle, model.adapter.templates).write(source)
        except NoOperator as error:
            raise Unavailable(
                f"There is no C++ for this model: {error.reason}. Take {self.ran_on} out of `devices`."
            ) from None
        self._machine.put(_built("predict", source, model, self._machine, self._workspace))

    def run(self, inputs: Arrays) -> Arrays:
        return next(self._run_batch([inputs]))

    def run_all(self, samples: Sequence[Arrays], indices: Sequence[int], description: str) -> Iterator[Arrays]:
        batch = list[Arrays]()
        for index in counted(indices, description):
            batch.append(samples[index])
            if len(batch) == MOST_IN_A_BATCH or sum(one.nbytes for own in batch for one in own.values()) > BATCH_BYTES:
                yield from self._run_batch(batch)
                batch = []
        yield from self._run_batch(batch) if batch else ()

    def _run_batch(self, batch: list[Arrays]) -> Iterator[Arrays]:
        machine, scratch, folder = self._machine, self._workspace.scratch, self._machine.folder
        write_tensors(scratch / "in.npy", (sample[port.name] for sample in batch for port in self.interface.inputs))
        machine.put([scratch / "in.npy"])
        options = ["--warm-up"] if machine.cpu else ["--threads", str(self._model.threads or self._workspace.threads)]
        done = machine.run("predict", folder, "--tensors", f"{folder}/in.npy", f"{folder}/out.npy", *options)
        if done.returncode:
            raise ToolError(f"predict fails: {failure(done).replace(folder, '.')}", self._workspace.log)
        costs = json.loads(next(line for line in done.stdout.splitlines() if line.startswith('{"seconds"')))
        self._seconds += costs["seconds"]
        self._peak, self._version = max(self._peak, costs["peak_kilobytes"] * 1024), costs["version"]
        machine.get("out.npy", scratch / "out.npy")
        outputs = iter(list(read_tensors(scratch / "out.npy")))
        for _ in batch:
            yield {port.name: as_declared(next(outputs), port.model_dump()) for port in self.interface.results}

    def trace(self, inputs: Arrays) -> tuple[list[Blob], Arrays]:
        return [], self.run(inputs)  # predict shows no intermediates

    def rebind(self, interface: Interface) -> None:
        """Its constants are compiled in, so it is built again."""
        if interface != self.interface:
            self.interface = interface
            self._build()

    @property
    def seconds(self) -> float:
        return sum(self._seconds) if self._machine.cpu else 0.0

    def measured(self) -> Measured | None:
        if not (self._machine.cpu and self._seconds):
            return None
        about = {"runtime_version": self._version, "peak_memory_mb": round(self._peak / 1e6, 1)}
        return Measured.model_validate(about | latencies(self._seconds) | {"cpu": self._machine.cpu})

    def close(self) -> None:
        self._machine.close()
