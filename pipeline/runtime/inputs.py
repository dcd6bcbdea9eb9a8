"""Reading a model's inputs from the files and texts on run.py's command line."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np

from .contract import Refused, axes_of, require_accepted


def argument_parser(description: str) -> argparse.ArgumentParser:
    """The arguments that every run.py takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("inputs", nargs="*", type=Path, help="a file for each input, or one .npz")
    parser.add_argument("--text", nargs="+", default=[], help="a text, or a pair of them")
    parser.add_argument("--save", type=lambda name: Path(name).absolute(), help="a .npz to write the outputs to")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=0)
    return parser


def read_audio(path: Path, port: dict[str, Any], frame: list[int] | None) -> Any:
    """Audio as the input takes it, or as a stream with steps of the shape `frame`. It says what it adds or drops."""
    from .audio import as_frames, fit_audio, open_audio

    audio = open_audio(path, port["sample_rate"])
    if not audio.size:
        raise Refused(f"{path} holds no audio.")
    if port.get("features"):
        from .features import input_from_audio

        fitted, room = input_from_audio(audio, port)
    else:
        fitted = as_frames(audio, frame) if frame else fit_audio(audio, port["shape"])
        room = fitted.size
    has, takes = (f"{count / port['sample_rate']:.3f} s" for count in (audio.size, room))
    if room < audio.size and not frame:
        raise Refused(f"{path} lasts {has}, but this release takes {takes} at most. Split it.")
    if room != audio.size and (port.get("features") or {}).get("kind") != "log_mel":  # which is trained on padded audio
        how = "fills no last frame, so the rest is left out after" if frame else "is padded with silence to"
        print(f"Note: {path} lasts {has}, and {how} {takes}.", file=sys.stderr)
    return fitted


def read_text(texts: list[str], ports: list[dict[str, Any]], folder: Path) -> dict[str, Any]:
    """The inputs that the tokenizer fills. A text is cut only at the tokenizer's own limit, and with a note."""
    if len(texts) > 2 or not ports:
        raise Refused("--text is for a model with a tokenizer, and takes one text or a pair.")
    from .tokens import TOKENIZER, Tokens

    tokens, length = Tokens(folder / TOKENIZER), ports[0]["shape"][1]
    count, kept = tokens.counts(texts, ports[0])
    if isinstance(length, int) and kept > length:
        raise Refused(f"The text has {count} tokens, but this release takes {length} at most. Shorten or split it.")
    if kept < count:
        print(f"Note: the text has {count} tokens, and is cut to {kept}, as its own tokenizer does.", file=sys.stderr)
    return {port["name"]: tokens.encode(texts, port, port["shape"][1]).astype(port["dtype"]) for port in ports}


def read_input(path: Path, port: dict[str, Any], spec: dict[str, Any], photos: dict[str, Any]) -> Any:
    """One input from its file. A photo is also put into `photos`, at its own size."""
    is_array, shape = path.suffix.lower() == ".npy", [spec["sizes"][0].get(one, one) for one in port["shape"]]
    if port["sample_rate"] and not is_array:
        return read_audio(path, port, shape if spec["state"] else None)
    if is_array or not port["pixels"]:
        try:
            return np.load(path)
        except ValueError:
            raise Refused(f"{path} is no .npy file of numbers, which the input {port['name']} takes") from None
    from .images import open_image, prepare_photo

    photos[port["name"]] = np.asarray(open_image(path, port["pixels"]["color"] == "gray"))
    return prepare_photo(photos[port["name"]], port, spec)


def read_inputs(
    files: list[Path], texts: list[str], spec: dict[str, Any], folder: Path, photos: dict[str, Any] | None = None
) -> dict[str, Any]:
    """The model's inputs by name, if it accepts them. Unless they are given, a state is zeros and noise is drawn.

    `photos` receives the pixels of each image file, by its input.
    """
    photos = {} if photos is None else photos
    inputs, ports = {}, [port for port in spec["inputs"] if not port["noise"] and port["name"] not in spec["state"]]
    if texts:
        inputs = read_text(texts, [port for port in ports if port["tokens"]], folder)
    if len(files) == 1 and files[0].suffix.lower() == ".npz":
        inputs, files = {**np.load(files[0]), **inputs}, []
    ports = [port for port in ports if port["name"] not in inputs]
    if len(files) != len(ports):
        raise Refused(f"give a file for each of: {', '.join(port['name'] for port in ports)}")
    inputs.update({port["name"]: read_input(path, port, spec, photos) for path, port in zip(files, ports)})
    steps = [len(one) for name, one in inputs.items() if name not in spec["state"]][:1] if spec["state"] else []
    for port in spec["inputs"]:
        name, shape = port["name"], [spec["sizes"][0].get(axis, axis) for axis in axes_of(port)]
        if name in spec["state"]:
            first = inputs.get(name, np.zeros(shape)).astype(port["dtype"])
            inputs[name] = first.reshape(shape) if first.size == np.prod(shape) else first
        elif name not in inputs:
            inputs[name] = getattr(np.random, port["noise"])(size=steps + shape).astype(np.float32)
        elif steps and inputs[name].ndim == len(shape):  # its steps have no batch axis
            inputs[name] = inputs[name][:, None]
    require_accepted(inputs, spec)
    return {port["name"]: inputs[port["name"]] for port in spec["inputs"]}
