"""The command line of run.py, for a model in parts: it calls the `join` function in join/ with the parts."""

from __future__ import annotations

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

from .contract import Refused, require_accepted
from .inputs import argument_parser, read_inputs
from .join_calls import as_answers, as_argument, as_returned, by_name, call_join
from .printing import print_answers, reserve_output
from .tensors import to_tensor


class Part:
    """One part, loaded by its own run.py, as a function of arrays."""

    def __init__(self, folder: Path, ports: dict[str, Any], device: str, threads: int) -> None:
        program, self.name, self.ports = runpy.run_path(str(folder / "run.py")), folder.name, ports
        self.model = program["load"](folder, program["Model"], device, threads)

    def __call__(self, *given: Any, **keywords: Any) -> Any:
        inputs = by_name([port["name"] for port in self.ports["inputs"]], given, keywords)
        arrays = {name: as_argument(value) for name, value in inputs.items()}
        try:
            require_accepted(arrays, self.model.spec)
        except Refused as error:
            raise Refused(f"Part {self.name}: {error}") from None
        return as_returned(self.model.run(arrays), self.ports["outputs"])


def as_text(answer: Any, folder: Path) -> Any:
    """Decodes token ids, if the bundle has a tokenizer."""
    from .tokens import TOKENIZER, Tokens

    if isinstance(answer, str) or not (folder / TOKENIZER).exists():
        return answer
    return Tokens(folder / TOKENIZER).tokenizer.decode(answer.ravel().astype(int).tolist())


def load_join(spec: dict[str, Any], folder: Path) -> Any:
    """The function, which then runs in the folder of its files."""
    os.chdir(folder / "join" if (folder / "join").is_dir() else folder)
    sys.path[:0] = map(os.path.abspath, spec["roots"])
    module, _, name = spec["join"].partition(":")
    found = importlib.import_module(".generation" if module == "paritygate" else module, __package__)
    return functools.reduce(getattr, name.split("."), found)


def main(folder: Path) -> None:
    parser = argument_parser("Runs the parts beside this file as one model.")
    parser.add_argument("--seed", type=int, help="for a function that draws noise")
    parser.add_argument("--json", action="store_true", help="print one JSON object, with a key for each output")
    spec = json.loads((folder / "model.json").read_bytes())
    arguments = spec.get("join_args", {})
    if "max_new_tokens" in arguments:
        parser.add_argument("--max-new-tokens", type=int, default=arguments["max_new_tokens"], metavar="COUNT")
    given, output = parser.parse_args(), reserve_output()
    if "max_new_tokens" in arguments:
        arguments["max_new_tokens"] = given.max_new_tokens
    sys.dont_write_bytecode = True  # for join/: a new file would make the release differ from its manifest
    try:
        parts = {name: Part(folder / name, ports, given.device, given.threads) for name, ports in spec["parts"].items()}
        read = read_inputs(given.inputs, given.text, spec, folder)
        inputs = {port["name"]: to_tensor(read[port["name"]], port) for port in spec["inputs"]}
        join = load_join(spec, folder)
        if given.seed is not None:
            random.seed(given.seed)
            np.random.seed(given.seed)
        answers = as_answers(call_join(join, inputs, {**parts, **arguments}), spec["outputs"])
        if given.save:
            np.savez(given.save, **answers)
        shown = {name: as_text(one, folder) if name in spec["texts"] else one for name, one in answers.items()}
    except (OSError, RuntimeError, ValueError, ImportError) as error:
        parser.exit(2 if isinstance(error, Refused) else 1, f"{error}\n")
    if not given.json:
        shown = {name: one.strip() if isinstance(one, str) else one for name, one in shown.items()}
    print_answers(shown, given.json, output)
