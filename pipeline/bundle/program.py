"""Runs the model beside this file.

python run.py INPUT...             an image, or a .npy, for each input; prints the outputs
python run.py --vectors FOLDER     writes the outputs for the test vectors, for `paritygate verify --outputs`
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline.data.images import fit_pixels, open_image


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
            for place, (port, one) in enumerate(zip(spec["inputs"], vector["inputs"], strict=True))
        }
        (results / str(number)).mkdir(parents=True, exist_ok=True)
        for place, output in enumerate(model.run(inputs).values()):
            output.astype("<f4").tofile(results / f"{number}/output_{place}.bin")


def main(model_class: Any, folder: Path) -> None:
    parser = argparse.ArgumentParser(description="Runs the model beside this file.")
    parser.add_argument("inputs", nargs="*", type=Path, help="an image or a .npy for each input")
    parser.add_argument("--save", type=Path, help="a .npz to write the outputs to")
    parser.add_argument("--vectors", type=Path, metavar="FOLDER", help="write the test vectors' outputs there")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=0)
    given = parser.parse_args()
    spec = json.loads((folder / "model.json").read_bytes())
    if not given.vectors and len(given.inputs) != len(spec["inputs"]):
        parser.error(f"give a file for each of: {', '.join(port['name'] for port in spec['inputs'])}")
    spec["files"] = [str(folder / name) for name in spec["files"]]
    try:
        model = model_class(spec, given.device, given.threads)
        if given.vectors:
            return run_vectors(model, spec, folder / "vectors", given.vectors)
        files = zip(given.inputs, spec["inputs"], strict=True)
        outputs = model.run({port["name"]: read_input(path, port, spec["sizes"][0]) for path, port in files})
    except (OSError, RuntimeError, ValueError, ImportError) as error:
        parser.exit(1, f"{error}\n")
    for name, output in outputs.items():
        print(f"{name} {list(output.shape)}: from {output.min():.4g} to {output.max():.4g} at index {output.argmax()}")
    if given.save:
        np.savez(given.save, **outputs)
