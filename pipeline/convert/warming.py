"""Starting the warm processes that a model's later steps will ask for, while its export leaves a core idle."""

from collections.abc import Iterable

from paritygate.pipeline._support.process.child import warm_worker
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.onnx.sessions import WORKER
from paritygate.pipeline.convert.simplify import SIMPLIFY_WORKER
from paritygate.schemas.params import Tools


def warm_onnx_tools() -> None:
    """Starts those of ONNX Runtime and onnxsim, without waiting for them."""
    for module in WORKER, SIMPLIFY_WORKER:
        warm_worker(module).prepare()


def warm_backends(backends: Iterable[str], tools: Tools) -> None:
    """Starts those of the backends' converters and runtimes, without waiting for them."""
    for name in dict.fromkeys(backends):
        for warm in backend_named(name).warm_processes(tools):
            warm.prepare()
