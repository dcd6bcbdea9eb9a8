"""The command line of run.py, for a model that is one network."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from .contract import Refused
from .inputs import argument_parser, read_inputs
from .serving import serve


def run_sample(model: Any, inputs: dict[str, Any], spec: dict[str, Any]) -> dict[str, Any]:
    """The outputs for one sample. For a model with `state`, a sample is a whole stream."""
    if not spec["state"]:
        return model.run(inputs)
    from .streams import run_stream

    return run_stream(model.run, inputs, spec["state"])


def load(folder: Path, model_class: Any, device: str = "cpu", threads: int = 0) -> Any:
    spec = json.loads((folder / "model.json").read_bytes())
    return model_class({**spec, "files": [str(folder / name) for name in spec["files"]]}, device, threads)


def run_vectors(model: Any, spec: dict[str, Any], vectors: Path, results: Path) -> None:
    """Writes the outputs for the test vectors, as `paritygate verify --outputs` reads them."""
    if (spec.get("made_up") or {}).get("before_tail"):
        model.spec["tail"] = None
    for number, vector in enumerate(spec["vectors"]):
        inputs = {
            port["name"]: np.fromfile(vectors / f"{number}/input_{position}.bin", one["dtype"]).reshape(one["shape"])
            for position, (port, one) in enumerate(zip(spec["inputs"], vector["inputs"]))
        }
        (results / str(number)).mkdir(parents=True, exist_ok=True)
        for position, output in enumerate(run_sample(model, inputs, spec).values()):
            output.astype("<f4").tofile(results / f"{number}/output_{position}.bin")


def version_number(text: str) -> list[str]:
    """The first version number in the text, as a list of one or none."""
    return re.findall(r"\d+(?:\.\d+)+", text)[:1]


def main(model_class: Any, folder: Path) -> None:
    parser = argument_parser("Runs the model beside this file.")
    parser.add_argument("--vectors", type=Path, metavar="FOLDER", help="write the test vectors' outputs there")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    spec = json.loads((folder / "model.json").read_bytes())
    if given.serve:  # from here on, what a runtime prints must not come between the replies
        sys.stdout.flush()
        replies = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        return serve(load(folder, model_class, given.device, given.threads), replies)
    try:
        inputs = {} if given.vectors else read_inputs(given.inputs, given.text, spec, folder)
        model, gated = load(folder, model_class, given.device, given.threads), spec["runtime"]["version"]
        if version_number(gated) != version_number(model.version):
            print(f"Warning: it was gated with {spec['runtime']['package']} {gated}, not this one.", file=sys.stderr)
        if given.vectors:
            return run_vectors(model, spec, folder / "vectors", given.vectors)
        outputs = run_sample(model, inputs, spec)
    except (OSError, RuntimeError, ValueError, ImportError) as error:
        parser.exit(2 if isinstance(error, Refused) else 1, f"{error}\n")
    for name, output in outputs.items():
        names, values = spec.get("names", {}).get(name, []), output if output.size else np.zeros(1)
        best = f"at index {values.argmax()}" + (f" ({names[values.argmax()]!a})" if len(names) == values.size else "")
        print(f"{name} {list(output.shape)}: from {values.min():.4g} to {values.max():.4g} {best}")
    if given.save:
        np.savez(given.save, **outputs)
