"""The command line of run.py, for a model that is one network."""

from __future__ import annotations

import argparse
import importlib
import json
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from .answers import context_of, read_answers, stream_answers
from .contract import Refused
from .inputs import argument_parser, read_inputs
from .printing import print_answers, reserve_output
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


def runner(spec: dict[str, Any]) -> Any:
    """The runtime's `Model` class."""
    return importlib.import_module(f".{spec['backend']}_runner", __package__).Model


def answers_for(
    inputs: dict[str, Any], outputs: dict[str, Any], photos: dict[str, Any], texts: list[str], spec: Any, folder: Path
) -> dict[str, Any]:
    if spec["state"]:
        step = {name: one if name in spec["state"] else one[0] for name, one in inputs.items()}
        return stream_answers(outputs, spec, context_of(step, photos, spec))
    context = context_of(inputs, photos, spec)
    if len(texts) == 1:
        from .tokens import TOKENIZER, Tokens

        port = next(port for port in spec["inputs"] if port["tokens"])
        context = context._replace(text=texts[0], words=Tokens(folder / TOKENIZER).words(texts[0], port))
    return read_answers(outputs, spec, context)


def main(folder: Path) -> None:
    parser = argument_parser("Runs the model beside this file, and prints its answers.")
    parser.add_argument("--json", action="store_true", help="print one JSON object, with a key for each output")
    parser.add_argument("--draw", type=Path, metavar="FILE", help="write the photo with its answers on it")
    parser.add_argument("--vectors", type=Path, metavar="FOLDER", help="write the test vectors' outputs there")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    given, output = parser.parse_args(), reserve_output()
    spec, photos = json.loads((folder / "model.json").read_bytes()), {}  # type: ignore[var-annotated]
    if given.serve:
        return serve(load(folder, runner(spec), given.device, given.threads), output.buffer)
    try:
        inputs = {} if given.vectors else read_inputs(given.inputs, given.text, spec, folder, photos)
        model, gated = load(folder, runner(spec), given.device, given.threads), spec["runtime"]["version"]
        if version_number(gated) != version_number(model.version):
            print(f"Warning: it was gated with {spec['runtime']['package']} {gated}, not this one.", file=sys.stderr)
        if given.vectors:
            return run_vectors(model, spec, folder / "vectors", given.vectors)
        outputs = run_sample(model, inputs, spec)
        answers = answers_for(inputs, outputs, photos, given.text, spec, folder)
        if given.save:
            np.savez(given.save, **outputs)
        if given.draw and not spec["decoders"]:
            raise Refused("--draw has nothing to draw. Give an output a `kind`, and build the release again.")
        if given.draw:
            from .drawing import draw

            draw(next(iter(photos.values()), None), answers, spec, given.draw)
    except (OSError, RuntimeError, ValueError, ImportError) as error:
        parser.exit(2 if isinstance(error, Refused) else 1, f"{error}\n")
    print_answers(answers, given.json, output)
