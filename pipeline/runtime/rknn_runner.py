"""Runs a model with RKNN."""

from __future__ import annotations

from typing import Any

import numpy as np

from .tensors import as_declared, as_file_takes, with_tail


class Model:
    def __init__(self, spec: dict[str, Any], device: str = "board", threads: int = 0, runtime: Any = None) -> None:
        """On a board it loads the file with rknn-toolkit-lite2. The gate passes the toolkit's own `runtime`."""
        self.spec, self.runtime, self.options = spec, runtime, dict(spec.get("runtime", {}).get("options", {}))
        if runtime is None:
            if spec["runtime"]["package"] != "rknn-toolkit-lite2":
                raise RuntimeError("this chip has no Python runtime. The README says how to run the model from C")
            from rknnlite.api import RKNNLite

            self.runtime = RKNNLite()
            if self.runtime.load_rknn(spec["files"][0]) or self.runtime.init_runtime():
                raise RuntimeError("the model does not load on this board")

    @property
    def version(self) -> str:
        """Of the board's runtime library and driver, in the vendor's words."""
        return " ".join(str(getattr(self.runtime, "get_sdk_version", str)()).replace("=", "").split()) or "unknown"

    def run(self, inputs: dict[str, Any]) -> dict[str, Any]:
        results = self.infer(inputs)
        if len(results) != len(self.spec["outputs"]):
            raise RuntimeError(f"the model gave {len(results)} outputs")
        outputs = {port["name"]: as_declared(one, port) for port, one in zip(self.spec["outputs"], results)}
        return with_tail(self.spec, outputs)

    def infer(self, inputs: dict[str, Any]) -> list[Any]:
        results = self.runtime.inference([as_file_takes(inputs[port["name"]], port) for port in self.spec["inputs"]])
        if results is None:
            raise RuntimeError("inference failed")
        return [np.array(result) for result in results]
