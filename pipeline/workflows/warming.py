"""Starting the warm processes that a model's later steps will ask for, while its earlier ones run."""

from collections.abc import Iterable

from paritygate.pipeline._support.process.child import worker_template
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.onnx.sessions import WORKER
from paritygate.pipeline.workflows.simplify import SIMPLIFY_WORKER
from paritygate.schemas.params import Tools


def warm_converters(backends: Iterable[str], tools: Tools) -> None:
    """Starts them for those backends, ONNX Runtime and onnxsim, without waiting for any."""
    for name in dict.fromkeys(backends):
        for template in backend_named(name).templates(tools):
            template.prepare()
    for module in WORKER, SIMPLIFY_WORKER:
        worker_template(module).prepare()
