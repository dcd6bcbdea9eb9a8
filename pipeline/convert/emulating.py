"""Running a build's hardest samples on an Arm CPU, or its riskiest layers where a sample is too much work."""

from dataclasses import dataclass
from pathlib import Path

from paritygate.pipeline._support.arrays import write_samples
from paritygate.pipeline._support.errors import ToolError, Unavailable
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import working
from paritygate.pipeline.backends.layers import Layers
from paritygate.pipeline.convert.converted import Converted
from paritygate.pipeline.evaluate.budget import within_budget
from paritygate.pipeline.evaluate.recording import record
from paritygate.pipeline.gate.runs import errors_by_sample
from paritygate.pipeline.model.exported import Graphs
from paritygate.pipeline.places.arm64 import Arm64
from paritygate.pipeline.places.base import Runnable
from paritygate.pipeline.places.emulator import budget
from paritygate.schemas.records import Emulation, Recording

_WORTH_A_PROCESS = budget.BUDGET / 8  # less takes no longer than starting another emulator
_FOLLOWED_LAYERS = 4  # those with the largest error, whose effect on the outputs is computed


def outputs_file(path: Path, emulation: Emulation) -> Path:
    """Where an `Emulator` that was given `path` has saved that emulation's outputs."""
    return path if emulation.layers is None else path.with_suffix(".layers")


def cannot_emulate(target: str, device: Arm64, error: Unavailable, is_listed: bool) -> Unavailable:
    """The error for an emulator that was to run, with the way to waive it."""
    waiver = f"take {device.name} out of the target's devices, and " * is_listed
    return Unavailable(
        f"{target} must run on {device.name}, but {error.reason}. Nothing is released.\n"
        f"  Fix: Mend that and run again. To release without it, {waiver}set `tools: {{emulate: false}}`, or "
        "`emulate=False` in Python. Only the fp16 screen then stands in for a phone."
    )


@dataclass(frozen=True)
class Emulator:
    """An Arm device with a target. Only `on_request` does it run the whole of a sample that takes many minutes."""

    device: Arm64
    graphs: Graphs
    converted: Converted
    workspace: Workspace
    on_request: bool

    def run(self, model: Runnable, ranked: list[int], path: Path, budgets: int = 1) -> list[Emulation]:
        """Runs as many of the `ranked` samples as the budget holds, or on a real Arm CPU all, and saves the outputs.

        It raises Unavailable if the emulator cannot be set up.
        """
        strains, is_native = self.graphs.ranges.samples, self.device.is_native
        large = [at for at in ranked if strains[at].work > budget.MANY_MINUTES and not (self.on_request or is_native)]
        whole, emulations = [at for at in ranked if at not in large], []
        try:
            if whole:
                indices = sorted(whole if is_native else within_budget(whole, strains, budgets))
                with working(f"Running {len(indices)} of {len(ranked)} samples on {self.device.describe()}"):
                    emulations.append(self._samples(model, indices, path))
            if large:
                with working(f"Running the riskiest layers on {self.device.describe()}"):
                    emulations.append(self._layers(model, large[0], path))
        except Unavailable as error:
            raise cannot_emulate(self.converted.job.target, self.device, error, self.on_request) from None
        except ToolError as error:
            return [Emulation(crash=error.reason)]
        return emulations

    def _samples(self, model: Runnable, indices: list[int], path: Path) -> Emulation:
        work = sum(self.graphs.ranges.samples[index].work for index in indices)
        others = min(int(work / _WORTH_A_PROCESS), len(indices) - 1)
        with self.device.open(model, self.workspace) as session:
            session.copies, session.samples_per_copy = session.copies[:others], 1
            return Emulation(recording=record(session, self.graphs.model.samples, indices, path, "Emulating"))

    def _layers(self, model: Runnable, index: int, path: Path) -> Emulation:
        """This computer goes on from what the worst layers gave there, so that only harm to the outputs counts."""
        exported, job = self.graphs.model, self.converted.job
        layers = Layers(self.converted.backend, model, exported.samples.stored[index], self.workspace)
        errors = sorted(layers.errors_on(self.device), key=lambda one: -one.error)
        results = [layers.outputs_with(one.tensor, one.on_device) for one in errors[:_FOLLOWED_LAYERS]]
        references = exported.references(job.kinds, job.size)
        worst = max(results, key=lambda outputs: errors_by_sample(references, [outputs], [index])[index])
        assert model.runtime
        recording = Recording(samples=[index], ran_on=self.device.kind, options=model.runtime.options)
        write_samples(outputs_file(path, emulation := Emulation(recording=recording, layers=len(errors))), [worst])
        return emulation
