"""From a model's outputs to its answers, by the `decoders` in model.json. The gate's metrics use the same code."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .frames import Frame
from .tensors import is_pixels


class Context(NamedTuple):
    """What the decoders need to know of the inputs."""

    frame: Frame | None = None
    batch: int = 1
    is_repeated: bool = False  # the batch is one photo, several times
    text: str = ""
    words: Any = None  # of the text: each one's first token, and its start and end


def context_of(inputs: dict[str, Any], photos: dict[str, Any], spec: dict[str, Any]) -> Context:
    """For one call's inputs. `photos` has the photos that they were made of. The first image sets the frame."""
    ports = [port for port in spec["inputs"] if port["name"] not in spec["state"]] or spec["inputs"]
    port = min(ports, key=lambda one: (not one["pixels"], not one["layout"]))
    array = inputs[port["name"]]
    batch = len(array) if array.ndim > 1 else 1
    if not port["layout"]:
        return Context(None, batch)
    is_last = is_pixels(array, port) or (port["source_layout"] or port["layout"]) == "nhwc"
    size = array.shape[2:0:-1] if is_last else array.shape[:1:-1]
    if port["name"] not in photos:
        return Context(Frame(size, size, (0, 0, 1, 1)), batch)
    from .images import place_of

    photo = photos[port["name"]].shape[1::-1]
    return Context(Frame(photo, size, place_of(photo, size, port["pixels"]["resize"])), batch, is_repeated=True)


def first_row(output: Any, batch: int) -> Any:
    """The first sample's part, along the first axis that is as long as the batch."""
    return output.take([0], output.shape.index(batch)) if batch > 1 and batch in output.shape else output


def read_answers(outputs: dict[str, Any], spec: dict[str, Any], context: Context) -> dict[str, Any]:
    """The answer for each output of one call. It is the array itself where there is no decoder, or a whole batch."""
    if context.is_repeated:
        outputs = {name: first_row(one, context.batch) for name, one in outputs.items()}
    answers = dict(outputs)
    for name, decoder in spec["decoders"].items() if context.batch == 1 or context.is_repeated else ():
        names = spec["names"].get(name, [])
        if decoder["kind"] == "detections":
            from .detections import read_detections

            found = read_detections(outputs, decoder, names, context.frame)
            answers.update({decoder[part]["output"]: found for part in ("boxes", "scores", "numbers") if decoder[part]})
            answers.update({decoder["prototypes"]: None} if decoder["prototypes"] else {})
        elif decoder["kind"] != "picture":
            answers[name] = _read_scores(outputs[name], decoder, names, context)
    return answers


def _read_scores(output: Any, decoder: dict[str, Any], names: list[str], context: Context) -> Any:
    if decoder["kind"] == "mask":
        from .masks import read_masks

        return read_masks(output, decoder, names, context.frame)
    if decoder["kind"] == "sequence":
        from .texts import read_sequence

        return read_sequence(output, decoder, names)
    from .classes import read_classes

    positions = output.size // output.shape[decoder["axis"]] if decoder["values"] != "numbers" else output.size
    if decoder["kind"] == "classes" and decoder["many"] and context.words and context.words[-1][0] < positions:
        from .texts import read_spans

        return read_spans(output, decoder, names, context.words, context.text)
    return read_classes(output, decoder, names)


def stream_answers(outputs: dict[str, Any], spec: dict[str, Any], context: Context) -> dict[str, Any]:
    """For outputs with time as axis 0: a list with each step's answer, or the array itself."""
    steps = [
        read_answers({name: np.asarray(one[step]) for name, one in outputs.items()}, spec, context)
        for step in range(len(next(iter(outputs.values()))))
    ]
    by_output = {name: [step[name] for step in steps] for name in outputs}
    return {name: np.stack(own) if isinstance(own[0], np.ndarray) else own for name, own in by_output.items()}
