"""Looks into a checkpoint for `init`, in a child process, running none of its code unless it is trusted."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.user_code.loading import add_import_roots
from paritygate.pipeline.model.checkpoints.forms import external_data_files, form_of


class Worker:
    def describe(self, path: Path) -> dict[str, Any]:
        form = form_of(path)
        readers = {"onnx": _onnx, "pt2": _program, "pickle": _weights, "safetensors": _weights}
        return {"form": form} | (readers[form](path) if form in readers else {})

    def describe_folder(
        self, folder: Path, calibration: Path | None, is_trusted: bool, columns: Any = None
    ) -> dict[str, Any]:
        from paritygate.pipeline.model.checkpoints.pretrained_entry import describe_folder

        return describe_folder(folder, calibration, is_trusted, columns)

    def describe_ultralytics(
        self, path: Path, is_trusted: bool, how_to_trust: str, weights_key: str | None = None, code: Sequence[Path] = ()
    ) -> dict[str, Any] | None:
        """The model's settings, or None if that is no Ultralytics checkpoint of a known kind."""
        from paritygate.pipeline.model.checkpoints.entries import choose_entry, find_entries, is_module
        from paritygate.pipeline.model.checkpoints.load import read_checkpoint
        from paritygate.pipeline.model.checkpoints.ultralytics import describe_network, require_loadable

        entries = find_entries(unloaded := read_checkpoint(path, trust_pickle=False))
        if not weights_key and len(entries) > 1:
            weights_key = "ema" if "ema" in entries else "model"  # as Ultralytics chooses
        chosen = entries.get(weights_key or next(iter(entries), ""))
        if chosen is unloaded or not (is_module(chosen) and getattr(chosen, "origin", "").startswith("ultralytics.")):
            return None
        add_import_roots(code)
        require_loadable(path, is_trusted, how_to_trust)
        loaded = read_checkpoint(path, trust_pickle=True)
        entry = describe_network(choose_entry(loaded, path, weights_key)[0], loaded)
        return entry and entry | {"weights_key": weights_key}


def _shape(lengths: Any) -> list[int | None]:
    """A dynamic batch is fixed at one; any other dynamic length is None, for the user to choose."""
    return [one if isinstance(one, int) and one > 0 else None if axis else 1 for axis, one in enumerate(lengths)]


def _widened(dtype: str) -> str:
    return "float32" if dtype in ("float16", "bfloat16") else dtype


def _onnx(path: Path) -> dict[str, Any]:
    import onnx_ir as ir

    external_data_files(path)
    graph = ir.load(path, format="protobuf").graph
    fed = [value for value in graph.inputs if value.const_value is None and value.dtype]
    types = {value.name: _widened(value.dtype.numpy().name) for value in fed if value.dtype}
    inputs = {value.name: (_shape(value.shape or [1, None]), types[value.name]) for value in fed}
    return {"inputs": inputs, "outputs": [value.name for value in graph.outputs]}


def _program(path: Path) -> dict[str, Any]:
    from paritygate.pipeline.model.checkpoints.load import load_program

    module: Any = load_program(path, trust_pickle=False)
    tensors = {node.name: node.meta["val"] for node in module.graph.nodes if node.op == "placeholder"}
    types = {name: _widened(str(one.dtype).removeprefix("torch.")) for name, one in tensors.items()}
    return {"inputs": {name: (_shape(one.shape), types[name]) for name, one in tensors.items()}}


def _weights(path: Path) -> dict[str, Any]:
    from paritygate.pipeline.model.checkpoints.entries import find_entries, is_module
    from paritygate.pipeline.model.checkpoints.load import read_checkpoint

    entries = find_entries(read_checkpoint(path, trust_pickle=False))
    pickled = next((entry.origin for entry in entries.values() if is_module(entry)), None)
    kernels = (one for entry in entries.values() if not is_module(entry) for one in entry.values() if one.ndim == 4)
    channels = next((kernel.shape[1] for kernel in kernels if kernel.shape[1] in (1, 3)), 3)
    weights = (one for entry in entries.values() if not is_module(entry) for one in entry.values())
    mono = {one.ndim for one in weights if one.ndim > 2 and one.shape[1] == 1}  # convolutions of one channel
    return {"entries": list(entries), "pickled": pickled, "channels": channels} | ({} if pickled else {"mono": mono})
