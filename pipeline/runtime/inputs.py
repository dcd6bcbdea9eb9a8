"""Reading a model's inputs from the files and texts on run.py's command line."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np


def argument_parser(description: str) -> argparse.ArgumentParser:
    """The arguments that every run.py takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("inputs", nargs="*", type=Path, help="a file for each input, or one .npz")
    parser.add_argument("--text", nargs="+", default=[], help="a text, or a pair of them")
    parser.add_argument("--save", type=lambda name: Path(name).absolute(), help="a .npz to write the outputs to")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=0)
    return parser


def source_shape(port: dict[str, Any], size: dict[str, int]) -> list[Any]:
    shape = [size.get(length, length) for length in port["shape"]]
    return [shape[axis] for axis in (0, 3, 1, 2)] if port["source_layout"] == "nchw" else shape


def read_input(path: Path, port: dict[str, Any], spec: dict[str, Any]) -> Any:
    is_array, shape = path.suffix.lower() == ".npy", [spec["sizes"][0].get(one, one) for one in port["shape"]]
    if port["sample_rate"] and not is_array:
        from .audio import as_frames, fit_audio, open_audio

        audio = open_audio(path, port["sample_rate"])
        return as_frames(audio, shape) if spec["state"] else fit_audio(audio, port["shape"])
    if is_array or not port["pixels"]:
        try:
            return np.load(path)
        except ValueError:
            raise ValueError(f"{path} is no .npy file of numbers, which the input {port['name']} takes") from None
    from .images import fit_pixels, open_image

    height, width = shape[1:3] if port["layout"] == "nhwc" else shape[2:]
    image = np.asarray(open_image(path, port["pixels"]["color"] == "gray"))
    return np.stack([fit_pixels(image, width, height, port["pixels"]["resize"])] * shape[0])


def read_inputs(files: list[Path], texts: list[str], spec: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The model's inputs by name. A state that is not given is zeros, and noise that is not given is drawn."""
    inputs, ports = {}, [port for port in spec["inputs"] if not port["noise"] and port["name"] not in spec["state"]]
    if texts:
        if len(texts) > 2 or not any(port["tokens"] for port in ports):
            raise ValueError("--text is for a model with a tokenizer, and takes one text or a pair")
        from .tokens import TOKENIZER, Tokens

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
