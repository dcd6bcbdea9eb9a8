"""Runs rknn-toolkit2, in its own environment, through its documented API only."""

from typing import Any

from rknn.api import RKNN

from paritygate.pipeline.backends.blobs import RunnerWorker
from paritygate.pipeline.backends.rknn.runner import Model


def _require(step: str, status: int | None) -> None:
    if status != 0:
        raise RuntimeError(f"{step} failed")


class Worker(RunnerWorker):
    def build(self, graph: str, config: dict[str, Any], dataset: str | None) -> None:
        self._toolkit = RKNN(verbose=True)  # only then does it print which operators run on the CPU
        _require("config", self._toolkit.config(**config))
        _require("load_onnx", self._toolkit.load_onnx(graph))
        _require("build", self._toolkit.build(do_quantization=dataset is not None, dataset=dataset))

    def simulate(self, spec: dict[str, Any], destination: str) -> None:
        """The simulator cannot load a saved file, so it runs in the process that built and exported it."""
        _require("export_rknn", self._toolkit.export_rknn(destination))
        _require("init_runtime", self._toolkit.init_runtime())
        self.model = Model(spec, runtime=self._toolkit)
