"""From a checkpoint in any form to a float32 module in eval mode."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline._support.user_code.loading import add_import_roots, blaming_user, load_function
from paritygate.pipeline.model.checkpoints.entries import choose_entry, is_module
from paritygate.pipeline.model.checkpoints.forms import form_of
from paritygate.pipeline.model.checkpoints.pretrained import load_pretrained
from paritygate.pipeline.model.checkpoints.quantized import require_unconverted
from paritygate.pipeline.model.checkpoints.safe_pickle import Placeholder, load_without_code
from paritygate.pipeline.model.checkpoints.ultralytics import as_for_prediction
from paritygate.pipeline.model.checkpoints.weights import load_weights
from paritygate.schemas.jobs import ExportJob

_TRUST = "If you trust where it came from, set trust_pickle: true."


def load_module(job: ExportJob) -> torch.nn.Module:
    """The job's model, ready to export: built, with its weights loaded strictly, and passed through `prepare`."""
    path = Path(job.checkpoint)
    add_import_roots([Path(root) for root in job.code])
    form = form_of(path)
    if form == "pt2":
        module = load_program(path, job.trust_pickle)
    elif form == "huggingface":
        if unused := [key for key in ("build", "weights_key") if getattr(job, key)]:
            raise UserError(
                f"{path} is a Hugging Face folder, which names its own network. Remove `{unused[0]}`, "
                "or point `checkpoint` at the file of weights in it."
            )
        module = _for_inference(load_pretrained(path, job.trust_remote_code)).requires_grad_(False)
    elif form == "torchscript":
        with blaming_user(f"{path} cannot be loaded as TorchScript"):
            module = _for_inference(torch.jit.load(str(path), map_location="cpu"))
    else:
        module = _for_inference(_from_entry(job, path))
    if job.prepare:
        with blaming_user(f"prepare: {job.prepare} failed"):
            module = _module_from(job.prepare, load_function(job.prepare, job.code)(module))
            if form != "pt2":
                module.eval()
    return _part_of(module.requires_grad_(False) if form == "pickle" else module, job)


class Computed(torch.nn.Module):
    """A part that a function of the user's computes from the whole model."""

    def __init__(self, model: torch.nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self._function = model, function
        self.argument_names = list(inspect.signature(function).parameters)[1:]

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self._function(self.model, *inputs)


def _part_of(module: torch.nn.Module, job: ExportJob) -> torch.nn.Module:
    if job.forward:
        forward = load_function(job.forward, job.code)
        if not (isinstance(forward, type) and issubclass(forward, torch.nn.Module)):
            return Computed(module, forward)
        named = {key: one for key, one in job.join_args.items() if key in inspect.signature(forward).parameters}
        with blaming_user(f"forward: {job.forward} failed"):
            return forward(module, **named).eval()
    if not job.submodule:
        return module
    found = [name for name, _ in module.named_modules() if name.rpartition(".")[2] == job.submodule]
    if not found or (len(found) > 1 and job.submodule not in found):
        has = some(found) if found else f"only {some([name for name, _ in module.named_children()]) or 'itself'}"
        raise UserError(
            f"models.{job.model}: the model has no one submodule `{job.submodule}`, but {has}. "
            "Name the part after one, or give it a `forward` function or a `checkpoint` of its own."
        )
    return module.get_submodule(min(found, key=len))


def read_checkpoint(path: Path, trust_pickle: bool) -> Any:
    """The contents of a safetensors or pickle file. Pickled code runs only with `trust_pickle`."""
    if form_of(path) == "safetensors":
        from safetensors.torch import load_file

        with blaming_user(f"{path} cannot be read as safetensors"):
            return load_file(path)
    if trust_pickle:
        with blaming_user(f"{path} cannot be unpickled"):
            return torch.load(path, map_location="cpu", weights_only=False)
    with blaming_user(f"{path} is damaged, or needs its pickled code to load. {_TRUST} Reading it gave"):
        loaded = load_without_code(path)
    if isinstance(loaded, Placeholder) and not loaded and not loaded.is_module:
        raise UserError(f"{path} is pickled code ({loaded.origin}), which would run on loading. {_TRUST}")
    return loaded


def load_program(path: Path, trust_pickle: bool) -> torch.nn.Module:
    if not trust_pickle:  # torch.export.load unpickles parts of the archive
        os.environ["TORCH_FORCE_WEIGHTS_ONLY_LOAD"] = "1"
    try:
        with blaming_user(f"{path} cannot be loaded as an exported program"), path.open("rb") as file:
            return torch.export.load(file).module()
    finally:
        os.environ.pop("TORCH_FORCE_WEIGHTS_ONLY_LOAD", None)


def _from_entry(job: ExportJob, path: Path) -> torch.nn.Module:
    entry, prefix = choose_entry(loaded := read_checkpoint(path, job.trust_pickle), path, job.weights_key)
    if isinstance(entry, Placeholder) and entry.is_module:
        raise UserError(f"{path} holds a pickled module ({entry.origin}), whose code would run on loading. {_TRUST}")
    if is_module(entry) and not job.build:
        # The user's own code, or whoever saved a bare module, expects the outputs that it has now.
        is_as_given = entry is loaded or job.prepare or job.forward or job.submodule
        return entry if is_as_given else as_for_prediction(_for_inference(entry), len(job.outputs))
    if not job.build:
        raise UserError(
            f"{path} holds only weights. Set models.{job.model}.build to what makes the network, "
            "as in build: model.py:Net or build: timm:create_model."
        )
    build = load_function(job.build, job.code)
    with blaming_user(f"build: {job.build} failed with build_args {job.build_args}"):
        module = _module_from(job.build, build(**job.build_args))
    load_weights(unwrapped(module).float(), entry.state_dict() if is_module(entry) else entry, path, prefix)
    return module


def _module_from(function: str, returned: Any) -> torch.nn.Module:
    if not isinstance(returned, torch.nn.Module):
        raise UserError(f"{function} returned {type(returned).__name__}. It must return a torch.nn.Module.")
    return returned


def unwrapped(module: torch.nn.Module) -> torch.nn.Module:
    """The module without any DataParallel or torch.compile around it."""
    if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    return getattr(module, "_orig_mod", module)


def _for_inference(module: torch.nn.Module) -> torch.nn.Module:
    require_unconverted(module.state_dict())
    return unwrapped(module).cpu().float().eval()
