"""Reading and writing ncnn's .param and .bin files."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array

MAGIC = "7767517"
_TAGS: dict[np.dtype[Any], int] = {np.dtype("<f4"): 0, np.dtype("<f2"): 0x01306B47, np.dtype("i1"): 0x000D4B38}


@dataclass
class Weight:
    values: Array
    tagged: bool  # a tag gives the type; without one the values are float32


@dataclass
class Layer:
    type: str
    name: str
    inputs: list[str]
    outputs: list[str]
    settings: dict[str, str]
    weights: list[Weight] = field(default_factory=list)


def read_param(path: Path) -> list[Layer]:
    """The layers of a text .param file, without their weights. It raises ValueError for any other file."""
    magic, _, *lines = (line.split() for line in path.read_text(encoding="utf-8").splitlines() if line.strip())
    if magic != [MAGIC]:
        raise ValueError("it does not start with ncnn's magic number")
    layers = []
    for kind, name, input_count, output_count, *rest in lines:
        inputs, outputs = int(input_count), int(input_count) + int(output_count)
        settings = {key: value for key, _, value in (setting.partition("=") for setting in rest[outputs:])}
        layers.append(Layer(kind, name, rest[:inputs], rest[inputs:outputs], settings))
    return layers


def read_weights(path: Path, layers: list[Layer], layout: list[list[tuple[int, bool]]]) -> None:
    """Adds each layer's weights from a .bin file. `layout` gives each one's length, and whether it is tagged."""
    data, offset = path.read_bytes(), 0
    types = {tag: dtype for dtype, tag in _TAGS.items()}
    for layer, weights in zip(layers, layout, strict=True):
        for count, tagged in weights:
            dtype = types[int.from_bytes(data[offset : offset + 4], "little") if tagged else 0]
            layer.weights.append(Weight(np.frombuffer(data, dtype, count, offset + 4 * tagged), tagged))
            offset += 4 * tagged + -(-count * dtype.itemsize // 4) * 4
    if offset != len(data):
        raise ValueError(f"the layers account for {offset} of the {len(data)} bytes of weights")


def write_model(layers: list[Layer], param: Path, weights: Path) -> None:
    lines = [MAGIC, f"{len(layers)} {sum(len(layer.outputs) for layer in layers)}"]
    with weights.open("wb") as file:
        for layer in layers:
            counts = [str(len(layer.inputs)), str(len(layer.outputs))]
            settings = [f"{key}={value}" for key, value in layer.settings.items()]
            head = [layer.type.ljust(24), layer.name.ljust(24)]
            lines.append(" ".join(head + counts + layer.inputs + layer.outputs + settings))
            for weight in layer.weights:
                if weight.tagged:
                    file.write(_TAGS[weight.values.dtype].to_bytes(4, "little"))
                file.write(weight.values.tobytes() + bytes(-weight.values.nbytes % 4))
    param.write_text("\n".join(lines) + "\n", encoding="utf-8")
