"""Runs the model beside this file, with the runtime options in model.json. It needs Python 3.7 or later.

python run.py INPUT...             an image, or a .npy, for each input; prints the outputs
python run.py --vectors FOLDER     writes the outputs for the test vectors, for `paritygate verify --outputs`
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline.data.images import fit_pixels, open_image

MESSAGE = b"paritygate message "


def read_input(path: Path, port: dict[str, Any], size: dict[str, int]) -> Any:
    if path.suffix.lower() == ".npy" or not port["pixels"]:
        return np.load(path)
    shape = [size.get(length, length) for length in port["shape"]]
    height, width = shape[1:3] if port["layout"] == "nhwc" else shape[2:]
    picture = np.asarray(open_image(path, port["pixels"]["color"] == "gray"))
    return np.stack([fit_pixels(picture, width, height, port["pixels"]["resize"])] * shape[0])


def run_vectors(model: Any, spec: dict[str, Any], vectors: Path, results: Path) -> None:
    for number, vector in enumerate(spec["vectors"]):
        inputs = {
            port["name"]: np.fromfile(vectors / f"{number}/input_{place}.bin", one["dtype"]).reshape(one["shape"])
            for place, (port, one) in enumerate(zip(spec["inputs"], vector["inputs"]))
        }
        (results / str(number)).mkdir(parents=True, exist_ok=True)
        for place, output in enumerate(model.run(inputs).values()):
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


def main(model_class: Any, folder: Path) -> None:
    parser = argparse.ArgumentParser(description="Runs the model beside this file.")
    parser.add_argument("inputs", nargs="*", type=Path, help="an image or a .npy for each input")
    parser.add_argument("--save", type=Path, help="a .npz to write the outputs to")
    parser.add_argument("--vectors", type=Path, metavar="FOLDER", help="write the test vectors' outputs there")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    spec = json.loads((folder / "model.json").read_bytes())
    if not given.vectors and not given.serve and len(given.inputs) != len(spec["inputs"]):
        parser.error(f"give a file for each of: {', '.join(port['name'] for port in spec['inputs'])}")
    spec["files"] = [str(folder / name) for name in spec["files"]]
    if given.serve:  # from here on, what a runtime prints must not come between the replies
        sys.stdout.flush()
        replies = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        return serve(model_class(spec, given.device, given.threads), replies)
    try:
        model, gated = model_class(spec, given.device, given.threads), spec["runtime"]["version"]
        if gated not in model.version:
            print(f"Warning: it was gated with {spec['runtime']['package']} {gated}, not this one.", file=sys.stderr)
        if given.vectors:
            return run_vectors(model, spec, folder / "vectors", given.vectors)
        files = zip(given.inputs, spec["inputs"])
        outputs = model.run({port["name"]: read_input(path, port, spec["sizes"][0]) for path, port in files})
    except (OSError, RuntimeError, ValueError, ImportError) as error:
        parser.exit(1, f"{error}\n")
    for name, output in outputs.items():
        names = spec.get("names", {}).get(name, [])
        best = f"at index {output.argmax()}" + (f" ({names[output.argmax()]!a})" if len(names) == output.size else "")
        print(f"{name} {list(output.shape)}: from {output.min():.4g} to {output.max():.4g} {best}")
    if given.save:
        np.savez(given.save, **outputs)
