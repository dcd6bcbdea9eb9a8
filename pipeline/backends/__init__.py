"""The registry of backends. It imports lazily, because RKNN's environment imports this package too."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from paritygate.pipeline.backends.base import Backend

BACKENDS = ("ncnn", "mnn", "rknn")
CPU_FALLBACK = "ncnn"  # for a model that an NPU cannot compute exactly enough


def backend_named(name: str) -> "Backend":
    return import_module(f"{__name__}.{name}.backend").BACKEND
