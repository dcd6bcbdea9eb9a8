"""Saving a module that is in memory as a checkpoint, so that it is exported in a child process like any other."""

import copy
import hashlib
import inspect
import io
import pickle
import re
import sys
import types
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import cloudpickle
import torch
from torch.nn.utils import parametrize

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.user_code.watching import owner
from paritygate.pipeline.data.in_memory import Parameters, Reading, as_array
from paritygate.pipeline.model.checkpoints.load import unwrapped
from paritygate.pipeline.model.checkpoints.quantized import require_unconverted
from paritygate.pipeline.model.exporters.batch_axis import readings
from paritygate.pipeline.model.exporters.flat import Flat, keyword_parameters
from paritygate.schemas.params import NAME_PATTERN

_BY_FILE = "Or save its state_dict, and give that file's path with `build`."


class Snapshot:
    """A copy of the user's module on the CPU, in float32 and in eval mode. The module itself is not changed."""

    def __init__(self, module: Any) -> None:
        if isinstance(module, torch.export.ExportedProgram):
            self._source: Any = module
            self._module: torch.nn.Module = module.module()
            return
        if not isinstance(module, torch.nn.Module):
            raise UserError(
                f"The model is of type {type(module).__name__}. Give a torch.nn.Module, or a checkpoint's path."
            )
        require_unconverted(module.state_dict())
        with _copying(), torch.no_grad():
            self._source = self._module = _copy_for_inference(unwrapped(module))

    @property
    def name(self) -> str:
        """Its class's name, where that can name a model."""
        name = getattr(self._module, "original_name", type(self._module).__name__)
        return name if re.fullmatch(NAME_PATTERN, name) else "model"

    @property
    def parameters(self) -> Parameters:
        names, axes = keyword_parameters(self._module), frozenset(one.ndim for one in self._module.parameters())
        kinds = [one.kind for one in inspect.signature(self._module.forward).parameters.values()] if names else []
        most = len(names) if names and inspect.Parameter.VAR_POSITIONAL not in kinds else None
        return Parameters(names, most, self._readings, axes)

    def _readings(self, sample: Arrays, names: list[str]) -> list[Reading]:
        with _copying():
            module = copy.deepcopy(self._module)  # a run may change its buffers
        return readings(module, sample, names)

    @property
    def sha256(self) -> str:
        """Of the weights with their names. The saved file's own bytes differ from one process to the next."""
        digest = hashlib.sha256()
        for name, tensor in self._module.state_dict().items():
            if isinstance(tensor, torch.Tensor):
                digest.update(f"{name}{tensor.dtype}{list(tensor.shape)}".encode())
                digest.update(tensor.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy().data)
        return digest.hexdigest()

    def save(self, path: Path) -> None:
        """A class that a new process could not import, such as one of `__main__`, is saved with its code."""
        with _copying():
            if isinstance(self._source, torch.export.ExportedProgram):
                with path.open("wb") as file:
                    torch.export.save(self._source, file)
            elif isinstance(self._source, torch.jit.ScriptModule):
                torch.jit.save(self._source, str(path))
            else:
                with _with_their_code(self._source):
                    torch.save(self._source, path, pickle_module=cloudpickle)

    def run(self, samples: Sequence[Arrays], outputs: list[str]) -> list[Arrays]:
        """Its outputs in this process, named as the export names them."""
        flat = Flat(self._module, list(samples[0]), outputs)
        with torch.no_grad(), torch.autocast("cpu", enabled=False), torch.random.fork_rng(devices=[]):
            results = [flat.named(*(torch.tensor(one, device="cpu") for one in sample.values())) for sample in samples]
        return [{name: as_array(tensor, name) for name, tensor in result.items()} for result in results]


@contextmanager
def _copying() -> Iterator[None]:
    try:
        yield
    except (TypeError, RuntimeError, AttributeError, ValueError, pickle.PicklingError) as error:
        reason = " ".join(str(error).split())[:300]
        raise UserError(
            f"The module cannot be copied to the process that exports it: {reason}. "
            f"Remove what it holds beside the network, such as a trainer, a lock or an open file. {_BY_FILE}"
        ) from error


def _copy_for_inference(module: torch.nn.Module) -> torch.nn.Module:
    if isinstance(module, torch.jit.ScriptModule):  # deepcopy would share its graphs, which may be edited
        torch.jit.save(module, saved := io.BytesIO())
        module = torch.jit.load(io.BytesIO(saved.getvalue()), map_location="cpu")
    # Tensors are copied straight to the CPU and without their gradients. deepcopy would refuse a computed one.
    copies: dict[int, Any] = {
        id(one): torch.nn.Parameter(one.detach().cpu().clone(), False) for one in module.parameters()
    }
    for layer in module.modules():
        held = [*layer.buffers(recurse=False), *filter(torch.is_tensor, vars(layer).values())]
        copies = {id(one): one.detach().cpu().clone() for one in held} | copies
    result = copy.deepcopy(module, copies).cpu().float().eval()
    for layer in [layer for layer in result.modules() if parametrize.is_parametrized(layer)]:
        # Such a layer, as from weight_norm, cannot be pickled. torch's own removal would change the original's class.
        values = {name: getattr(layer, name).detach() for name in layer.parametrizations}  # type: ignore[union-attr]
        layer.__class__ = parametrize.type_before_parametrizations(layer)
        del layer.parametrizations
        for name, value in values.items():
            layer.register_parameter(name, torch.nn.Parameter(value, False))
    return result


@contextmanager
def _with_their_code(module: torch.nn.Module) -> Iterator[None]:
    names = {cls.__module__ for layer in module.modules() for cls in type(layer).__mro__}
    names -= {"__main__", "builtins", *cloudpickle.list_registry_pickle_by_value()}
    hidden = [sys.modules[name] for name in names if name in sys.modules and not _can_be_imported(sys.modules[name])]
    with ExitStack() as registered:
        for one in hidden:
            cloudpickle.register_pickle_by_value(one)
            registered.callback(cloudpickle.unregister_pickle_by_value, one)
        yield


def _can_be_imported(module: types.ModuleType) -> bool:
    """Whether importing its name would find its file. That is not so for a module that was loaded by its path."""
    file = getattr(module, "__file__", None)
    if not file or owner(file) != "user":
        return bool(file)
    parts, folders, spec = module.__name__.split("."), None, None
    for depth in range(1, len(parts) + 1):
        specs = (finder.find_spec(".".join(parts[:depth]), folders) for finder in sys.meta_path)
        if not (spec := next(filter(None, specs), None)):
            return False
        folders = spec.submodule_search_locations or []
    return spec is not None and spec.origin == file
