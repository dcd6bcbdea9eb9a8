"""Runs a model in parts: the `join` function in join/, on the parts in the folders beside this file.

python run.py INPUT...             an image, a sound or a .npy for each input, or one .npz; prints the answers
python run.py --text TEXT [TEXT]   for a model with a tokenizer
"""

from __future__ import annotations

import argparse
import functools
import importlib
import json
import os
import random
import runpy
import sys
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline.data.calls import as_answers, as_argument, as_returned, by_name, call_join


class Part:
    """One part, loaded by its own run.py, as a function of arrays."""

    def __init__(self, folder: Path, ports: dict[str, Any], device: str, threads: int) -> None:
        self.program, self.ports = runpy.run_path(str(folder / "run.py")), ports
        self.model = self.program["load"](folder, self.program["Model"], device, threads)

    def __call__(self, *given: Any, **keywords: Any) -> Any:
        inputs = by_name([port["name"] for port in self.ports["inputs"]], given, keywords)
        outputs = self.model.run({name: as_argument(value) for name, value in inputs.items()})
        return as_returned(outputs, self.ports["outputs"])


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description="Runs the parts beside this file as one model.")
    parser.add_argument("inputs", nargs="*", type=Path, help="a file for each input, or one .npz")
    parser.add_argument("--text", nargs="+", default=[], help="a text, or a pair of them")
    parser.add_argument("--save", type=lambda name: Path(name).absolute(), help="a .npz to write the answers to")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--seed", type=int, help="for a function that draws noise")
    given, spec = parser.parse_args(), json.loads((folder / "model.json").read_bytes())
    sys.dont_write_bytecode = True  # a new file would make the release differ from its manifest
    try:
        parts = {name: Part(folder / name, ports, given.device, given.threads) for name, ports in spec["parts"].items()}
        shared = next(iter(parts.values())).program
        read = shared["read_inputs"](given.inputs, given.text, spec, folder)
        inputs = {port["name"]: shared["to_tensor"](read[port["name"]], port) for port in spec["inputs"]}
        os.chdir(folder / "join" if (folder / "join").is_dir() else folder)
        sys.path[:0] = map(os.path.abspath, spec["roots"])
        module, _, name = spec["join"].partition(":")
        join = functools.reduce(getattr, name.split("."), importlib.import_module(module))
        if given.seed is not None:
            random.seed(given.seed)
            np.random.seed(given.seed)
        answers = as_answers(call_join(join, inputs, parts), spec["outputs"])
    except (OSError, RuntimeError, ValueError, ImportError) as error:
        parser.exit(1, f"{error}\n")
    for name, answer in answers.items():
        if name in spec["texts"] and not isinstance(answer, str) and (folder / shared["TOKENIZER"]).exists():
            answer = shared["Tokens"](folder / shared["TOKENIZER"]).tokenizer.decode(
                answer.ravel().astype(int).tolist()
            )
        print(f"{name}: {str(answer).strip()}")
    if given.save:
        np.savez(given.save, **answers)
