"""Runs the model beside this file, with the runtime options in model.json.

python run.py INPUT...             an image, a sound or a .npy for each input, or one .npz; prints the outputs
python run.py --text TEXT [TEXT]   for a model with a tokenizer
python run.py --vectors FOLDER     writes the outputs for the test vectors, for `paritygate verify --outputs`

A model with `state` takes a whole stream, and runs it step by step.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline.data.images import fit_pixels, open_image
from paritygate.pipeline.data.loop import as_frames, run_stream
from paritygate.pipeline.data.media import TOKENIZER, Tokens, fit_sound, open_sound

MESSAGE = b"paritygate message "


def source_shape(port: dict[str, Any], size: dict[str, int]) -> list[Any]:
    shape = [size.get(length, length) for length in port["shape"]]
    return [shape[axis] for axis in (0, 3, 1, 2)] if port["source_layout"] == "nchw" else shape


def read_input(path: Path, port: dict[str, Any], spec: dict[str, Any]) -> Any:
    is_array, shape = path.suffix.lower() == ".npy", [spec["sizes"][0].get(one, one) for one in port["shape"]]
    if port["sample_rate"] and not is_array:
        sound = open_sound(path, port["sample_rate"])
        return as_frames(sound, shape) if spec["state"] else fit_sound(sound, port["shape"])
    if is_array or not port["pixels"]:
        try:
            return np.load(path)
        except ValueError:
            raise ValueError(f"{path} is no .npy file of numbers, which the input {port['name']} takes") from None
    height, width = shape[1:3] if port["layout"] == "nhwc" else shape[2:]
    picture = np.asarray(open_image(path, port["pixels"]["color"] == "gray"))
    return np.stack([fit_pixels(picture, width, height, port["pixels"]["resize"])] * shape[0])


def read_inputs(files: list[Path], texts: list[str], spec: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A state that is not given starts from zeros, and noise that is not given is drawn."""
    inputs, ports = {}, [port for port in spec["inputs"] if not port["noise"] and port["name"] not in spec["state"]]
    if texts:
        if len(texts) > 2 or not any(port["tokens"] for port in ports):
            raise ValueError("--text is for a model with a tokenizer, and takes one text or a pair")
        tokens = Tokens(folder / TOKENIZER)
        inputs = {port["name"]: tokens.encode(texts, port, port["shape"][1]) for port in ports if port["tokens"]}
    if len(files) == 1 and files[0].suffix.lower() == ".npz":
        inputs, files = {**np.load(files[0]), **inputs}, []
    ports = [port for port in ports if port["name"] not in inputs]
    if len(files) != len(ports):
        raise ValueError(f"give a file for each of: {', '.join(port['name'] for port in ports)}")
    inputs.update({port["name"]: read_input(path, port, spec) for path, port in zip(files, ports)})
    steps = [len(one) for name, one in inputs.items() if name not in spec["state"]][:1] if spec["state"] else []
    for port in spec["inputs"]:
        name, shape = port["name"], source_shape(port, spec["sizes"][0])
        if name in spec["state"]:
            inputs[name] = inputs.get(name, np.zeros(shape)).astype(port["dtype"]).reshape(shape)
        elif name not in inputs:
            inputs[name] = getattr(np.random, port["noise"])(size=steps + shape).astype(np.float32)
        elif steps and inputs[name].ndim == len(shape):  # its steps have no batch axis
            inputs[name] = inputs[name][:, None]
    return {port["name"]: inputs[port["name"]] for port in spec["inputs"]}


def run_sample(model: Any, inputs: dict[str, Any], spec: dict[str, Any]) -> dict[str, Any]:
    return run_stream(model.run, inputs, spec["state"]) if spec["state"] else model.run(inputs)


def load(folder: Path, model_class: Any, device: str = "cpu", threads: int = 0) -> Any:
    spec = json.loads((folder / "model.json").read_bytes())
    return model_class({**spec, "files": [str(folder / name) for name in spec["files"]]}, device, threads)


def run_vectors(model: Any, spec: dict[str, Any], vectors: Path, results: Path) -> None:
    if (spec.get("made_up") or {}).get("before_tail"):
        model.spec["tail"] = None
    for number, vector in enumerate(spec["vectors"]):
        inputs = {
            port["name"]: np.fromfile(vectors / f"{number}/input_{place}.bin", one["dtype"]).reshape(one["shape"])
            for place, (port, one) in enumerate(zip(spec["inputs"], vector["inputs"]))
        }
        (results / str(number)).mkdir(parents=True, exist_ok=True)
        for place, output in enumerate(run_sample(model, inputs, spec).values()):
            output.astype("<f4").tofile(results / f"{number}/output_{place}.bin")


def send(stream: Any, fields: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Writes one message: a line of JSON, and then the arrays' bytes."""
    listed = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    stream.write(MESSAGE + json.dumps([fields, listed]).encode() + b"\n")
    for array in arrays.values():
        stream.write(array.tobytes())
    stream.flush()


def receive(stream: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Reads the next message, past whatever a shell or a runtime has printed. It raises EOFError if there is none."""
    line = next((line for line in stream if MESSAGE in line), b"")
    if not line.endswith(b"\n"):
        raise EOFError
    fields, listed = json.loads(line.partition(MESSAGE)[2])
    arrays = {}
    for name, dtype, shape in listed:
        data = bytearray(int(np.prod(shape)) * np.dtype(dtype).itemsize)
        if stream.readinto(data) < len(data):
            raise EOFError
        arrays[name] = np.frombuffer(data, dtype).reshape(shape)
    return fields, arrays


def serve(model: Any, replies: Any) -> None:
    """Runs each sample that comes on standard input. paritygate gates an emulator or a board this way."""
    import resource

    details = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    about = {"options": model.options, "version": model.version, "machine": platform.machine(), "cpuinfo": details}
    send(replies, about, {})
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        changes, inputs = receive(sys.stdin.buffer)
        model.spec.update(changes)
        start = time.perf_counter()
        outputs = model.run(inputs) if inputs else {}
        seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        send(replies, {"seconds": seconds, "peak_bytes": peak * (1 if sys.platform == "darwin" else 1024)}, outputs)


def version_number(text: str) -> list[str]:
    """The first in a runtime's description of itself, if there is one."""
    return re.findall(r"\d+(?:\.\d+)+", text)[:1]


def main(model_class: Any, folder: Path) -> None:
    parser = argparse.ArgumentParser(description="Runs the model beside this file.")
    parser.add_argument("inputs", nargs="*", type=Path, help="a file for each input, or one .npz")
    parser.add_argument("--text", nargs="+", default=[], help="a text, or a pair of them")
    parser.add_argument("--save", type=Path, help="a .npz to write the outputs to")
    parser.add_argument("--vectors", type=Path, metavar="FOLDER", help="write the test vectors' outputs there")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=0)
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
        parser.exit(1, f"{error}\n")
    for name, output in outputs.items():
        names, values = spec.get("names", {}).get(name, []), output if output.size else np.zeros(1)
        best = f"at index {values.argmax()}" + (f" ({names[values.argmax()]!a})" if len(names) == values.size else "")
        print(f"{name} {list(output.shape)}: from {values.min():.4g} to {values.max():.4g} {best}")
    if given.save:
        np.savez(given.save, **outputs)
