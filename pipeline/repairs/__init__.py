"""Graph edits that get around a vendor's fault. Each module has `apply(model) -> bool`: whether it changed anything.

A backend lists the ones it needs by name. The result is gated like everything else, so none is trusted.
"""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import onnx_ir as ir

from paritygate.pipeline.graphs import clean, load_graph, save_graph


def repair(model: ir.Model, names: Sequence[str]) -> list[str]:
    applied = []
    for name in names:
        if import_module(f"{__name__}.{name}").apply(model):
            applied.append(name)
            clean(model)
    return applied


def apply_repairs(path: Path, names: Sequence[str], destination: Path) -> tuple[Path, list[str]]:
    model = load_graph(path)
    if applied := repair(model, names):
        save_graph(model, destination)
    return (destination if applied else path), applied
