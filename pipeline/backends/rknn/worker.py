"""Runs rknn-toolkit2, in its own environment, through its documented API only."""

import json
import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from rknn.api import RKNN
from ruamel.yaml import YAML

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline.places.blobs import Blob, RunnerWorker
from paritygate.pipeline.runtime.rknn_runner import Model

_forked: "Worker"


def _require(step: str, status: int | None) -> None:
    if status != 0:
        raise RuntimeError(f"{step} failed")


def _become_fork(worker: "Worker") -> None:
    import torch

    global _forked
    _forked = worker
    torch.set_num_threads(1)  # its other threads are not forked, and it would wait for them


def _run_in_fork(inputs: Arrays) -> Arrays:
    return _forked.run(inputs)


class Worker(RunnerWorker):
    def build(self, graph: str, config: dict[str, Any], dataset: str | None, in_float: list[str]) -> None:
        self._toolkit = RKNN(verbose=True)  # only then does it print which operators run on the CPU
        auto_hybrid = config.pop("auto_hybrid", False)  # the one option that belongs to `build`
        _require("config", self._toolkit.config(**config))
        _require("load_onnx", self._toolkit.load_onnx(graph))
        if in_float:
            self._build_hybrid(Path(graph).stem, dataset, in_float)
        else:
            hybrid = {"auto_hybrid": True} if auto_hybrid and dataset else {}
            _require("build", self._toolkit.build(do_quantization=dataset is not None, dataset=dataset, **hybrid))

    def _build_hybrid(self, stem: str, dataset: str | None, in_float: list[str]) -> None:
        _require("hybrid_quantization_step1", self._toolkit.hybrid_quantization_step1(dataset=dataset, proposal=False))
        text = (path := Path(f"{stem}.quantization.cfg")).read_text(encoding="utf-8")
        # The toolkit's own tensors beside `y` are called `y-rs`, `y_mm` and so on; `y_1` is another of the graph's.
        own = re.compile("(?:" + "|".join(map(re.escape, in_float)) + r")(?:[-_#][A-Za-z].*)?")
        chosen = dict.fromkeys(
            filter(own.fullmatch, map(str, YAML(typ="safe").load(text)["quantize_parameters"])), "float16"
        )
        # Edited as text: the toolkit refuses the file if a last digit of any range has changed.
        rest = text[text.index("quantize_parameters:") :]
        path.write_text(f"custom_quantize_layers: {json.dumps(chosen, ensure_ascii=False)}\n{rest}", encoding="utf-8")
        self._toolkit = RKNN(verbose=True)
        _require(
            "hybrid_quantization_step2",
            self._toolkit.hybrid_quantization_step2(f"{stem}.model", f"{stem}.data", str(path)),
        )

    def simulate(self, spec: dict[str, Any], destination: str) -> None:
        """The simulator cannot load a saved file, so it runs in the process that built and exported it."""
        _require("export_rknn", self._toolkit.export_rknn(destination))
        _require("init_runtime", self._toolkit.init_runtime())
        self.model = Model(spec, runtime=self._toolkit)

    def run_side_by_side(self, samples: list[Arrays], count: int) -> list[Arrays]:
        """The simulator uses one core, and only a fork of this process has the build."""
        with ProcessPoolExecutor(count, get_context("fork"), _become_fork, (self,)) as forks:
            return list(forks.map(_run_in_fork, samples))

    def load(self, spec: dict[str, Any], device: str, threads: int) -> dict[str, Any]:
        """The shipped file, on a board that adb reaches."""
        toolkit, device_id = RKNN(), device.partition(":")[2] or None
        _require("load_rknn", toolkit.load_rknn(spec["files"][0]))
        if toolkit.init_runtime(target=spec["platform"], device_id=device_id) != 0:
            raise ConnectionError(f"no {spec['platform']} board answers. Check `adb devices`, and rknn_server on it")
        self.model = Model(spec, runtime=toolkit)
        return {"platform": spec["platform"]}

    def trace(self, inputs: Arrays) -> tuple[list[Blob], Arrays]:
        return [], self.run(inputs)  # a board shows no intermediates
