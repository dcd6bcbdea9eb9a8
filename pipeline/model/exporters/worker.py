"""Runs the reference and exports it, in a child process."""

import os
import traceback
from functools import cache
from pathlib import Path
from typing import Any

import torch

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.pretrained import is_pretrained
from paritygate.pipeline._support.user_code.loading import UserCodeWorker, blaming_user
from paritygate.pipeline.data.in_memory import Reading
from paritygate.pipeline.model.checkpoints.image_processor import ImageProcessor
from paritygate.pipeline.model.checkpoints.load import Computed, load_module
from paritygate.pipeline.model.exporters.batch_axis import readings
from paritygate.pipeline.model.exporters.exporters import export_onnx, root_reason
from paritygate.pipeline.model.exporters.flat import SCOPE, Flat, keyword_parameters
from paritygate.pipeline.model.exporters.given_noise import Draw, GivenNoise
from paritygate.pipeline.model.exporters.packed_sequences import FullLength
from paritygate.pipeline.model.exporters.tidy import tidy_export
from paritygate.pipeline.model.exporters.tracing import effect_of, watched_trace
from paritygate.pipeline.model.exporters.watching import BatchStatistics, TensorRecorder, ValueCounter, users_line
from paritygate.pipeline.model.float_form import FloatForm
from paritygate.pipeline.model.generation.check import difference_from_own
from paritygate.pipeline.model.python_reads import Effect, PythonRead
from paritygate.pipeline.places.blobs import Blob
from paritygate.pipeline.runtime.tensors import to_tensor
from paritygate.schemas.generation import JOIN_ARGS
from paritygate.schemas.jobs import ExportJob
from paritygate.schemas.params import Export
from paritygate.schemas.ports import Interface, Port

_processor = cache(ImageProcessor)
# In weights × input values. On a busy machine, threads that wait for each other make such a run ten times as slow.
_SMALL_RUN, _LEAST_WEIGHTS = 10**9, 10**4


class Worker(UserCodeWorker):
    def load(self, job: ExportJob, inputs: list[Port], threads: int) -> None:
        torch.set_grad_enabled(False)
        torch.set_num_threads(threads)
        torch.manual_seed(0)
        torch.backends.mha.set_fastpath_enabled(False)  # no exporter knows the fused attention operators
        self._job, self._loaded = job, load_module(job)
        self._buffers = {name: buffer.clone() for name, buffer in self._loaded.named_buffers()}
        self._threads, self._weights = threads, sum(one.numel() for one in self._loaded.parameters())
        self._take(inputs)

    def rebind(self, interface: dict[str, Any]) -> None:
        self._take(Interface.model_validate(interface).inputs)

    def _take(self, inputs: list[Port]) -> None:
        names, selects = [port.name for port in inputs if not port.noise], is_pretrained(Path(self._job.checkpoint))
        self._inputs, self._module = inputs, Flat(self._loaded, names, self._job.outputs, selects)

    def require_same_as_processor(
        self, folder: Path, is_trusted: bool, port: Port, shape: list[int], key: str, photo: tuple[str, Array] | None
    ) -> None:
        _processor(folder, is_trusted).require_same(port, shape, key, photo)

    def require_same_as_own_forward(self) -> None:
        """For a model with a `join` that paritygate supplies. It leaves the model changed."""
        job = self._job
        with blaming_user(f"models.{job.model}: {job.join} does not suit this model"):
            problem = difference_from_own(self._loaded, JOIN_ARGS[str(job.join)].model_validate(job.join_args))
        if problem:
            raise UserError(
                f"models.{job.model}.join_args: they do not suit this model: {problem}. "
                "In a new project, `paritygate init` writes some that do."
            )

    def readings(self, sample: Arrays, names: list[str]) -> list[Reading]:
        return readings(self._loaded, sample, names)

    def argument_names(self) -> list[str]:
        return self._loaded.argument_names if isinstance(self._loaded, Computed) else keyword_parameters(self._loaded)

    def draws(self, inputs: Arrays) -> list[Draw]:
        """The random draws that a run makes, in their order."""
        with GivenNoise() as noise:
            self.run(inputs)
        return noise.draws

    def _arguments(self, inputs: Arrays) -> tuple[torch.Tensor, ...]:
        """The inputs as tensors. It also sets the threads for a run on them."""
        tensors = tuple(torch.tensor(to_tensor(inputs[port.name], port.model_dump())) for port in self._inputs)
        is_small = max(self._weights, _LEAST_WEIGHTS) * sum(one.numel() for one in tensors) < _SMALL_RUN
        if (threads := 1 if is_small else self._threads) != torch.get_num_threads():
            torch.set_num_threads(threads)
        return tensors

    def run(self, inputs: Arrays) -> Arrays:
        shapes = ", ".join(f"{port.name} {port.shape} {port.dtype}" for port in self._inputs)
        with blaming_user(f"The model fails on its `inputs` ({shapes})"):
            return {name: _array(tensor) for name, tensor in self._module.named(*self._arguments(inputs)).items()}

    def float_form(self) -> FloatForm:
        return self._module.float_form

    def run_original(self, inputs: Arrays) -> Arrays:
        with blaming_user("The model fails as it was given"):
            outputs = self._module.named(*self._arguments(inputs), as_given=True)
        return {name: _array(tensor) for name, tensor in outputs.items()}

    def trace(self, inputs: Arrays) -> tuple[list[Blob], Arrays]:
        arguments = self._arguments(inputs)
        with TensorRecorder(self._by_name(arguments)) as recorder:
            tensors = self._module.named(*arguments)
        outputs = {name: _array(tensor) for name, tensor in tensors.items()}
        return recorder.blobs + [Blob(name, name, "Output", value) for name, value in outputs.items()], outputs

    def _by_name(self, arguments: tuple[torch.Tensor, ...]) -> dict[str, torch.Tensor]:
        return {port.name: tensor for port, tensor in zip(self._inputs, arguments, strict=True)}

    def footprint(self, inputs: Arrays) -> tuple[int, dict[str, tuple[int, ...]]]:
        """How many values a run computes, and its outputs' shapes."""
        with ValueCounter() as counter:
            outputs = self.run(inputs)
        return counter.count, {name: one.shape for name, one in outputs.items()}

    def python_reads(self, inputs: Arrays) -> list[PythonRead]:
        """All that Python reads of the inputs' sizes and values while the model is traced."""
        return watched_trace(self._module, self._by_name(self._arguments(inputs))).reads

    def effect_of(self, inputs: Arrays, read: PythonRead, values: list[Any] | None = None) -> Effect | None:
        """How the trace would differ if that read gave one of `values`, or any other value. None if it would not."""
        return effect_of(self._module, self._by_name(self._arguments(inputs)), read, values)

    def run_on_own_statistics(self, inputs: Arrays) -> Arrays:
        """The outputs when BatchNorm uses each input's statistics, as in train mode. The model is not changed."""
        with BatchStatistics():
            return self.run(inputs)

    def run_at_full_length(self, inputs: Arrays) -> tuple[str | None, Arrays]:
        """The outputs when unpacked sequences keep all their padding, and a line of code where that is a change."""
        with FullLength() as mode:
            outputs = self.run(inputs)
        return mode.line, outputs

    def changed_statistics(self) -> list[str]:
        """The names of the BatchNorm means that running has changed, which shows a model traced in train mode."""
        now = dict(self._module.wrapped.named_buffers())
        names = [name for name in self._buffers if name.endswith("running_mean")]
        return [name for name in names if not torch.equal(self._buffers[name], now[name])]

    def export(self, inputs: Arrays, interface: Interface, settings: Export, scratch: Path, path: Path) -> str:
        raw, outputs = scratch / "raw.onnx", [port.name for port in interface.outputs]
        used = export_onnx(self._module, self._arguments(inputs), self._inputs, outputs, settings, raw)
        tidy_export(raw, path, SCOPE, interface)
        return used

    def line_of(self, node: str, inputs: Arrays, interface: Interface, settings: Export, scratch: Path) -> str | None:
        """Exports once more, to find the line of code that made a node."""
        raw, outputs = scratch / "lines.onnx", [port.name for port in interface.outputs]
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 1)  # the exporter prints the whole graph
        export_onnx(self._module, self._arguments(inputs), self._inputs, outputs, settings, raw, with_lines=True)
        return users_line(tidy_export(raw, raw, SCOPE, interface).get(node, ""))

    def save_traced(self, inputs: Arrays, path: Path) -> str | None:
        """Saves the model as TorchScript. That is only one of ncnn's routes, so a failure is returned as text."""
        try:
            torch.jit.trace(self._module, self._arguments(inputs), check_trace=False).save(str(path))
        except Exception as error:
            traceback.print_exc()
            path.unlink(missing_ok=True)
            return root_reason(error)
        return None


def _array(tensor: torch.Tensor) -> Array:
    return (tensor.float() if tensor.is_floating_point() else tensor).detach().numpy().copy()
