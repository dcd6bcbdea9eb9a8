"""Running a stateful model over a stream, one step at a time."""

from __future__ import annotations

from typing import Any

import numpy as np


def run_stream(run: Any, stream: dict[str, Any], state: dict[str, str]) -> dict[str, Any]:
    """Every step's outputs, with time as axis 0. `run` computes one step, and `state` says which output feeds an input.

    `stream` holds each state's first value, and the other inputs with time as axis 0.
    """
    held = {name: stream[name] for name in state if name in stream}
    fed = {name: values for name, values in stream.items() if name not in state}
    steps = []
    for step in range(min(map(len, fed.values()))):
        steps.append(run({**{name: values[step] for name, values in fed.items()}, **held}))
        held = {name: as_state(steps[-1][state[name]], before) for name, before in held.items()}
    return {name: np.stack([outputs[name] for outputs in steps]) for name in steps[0]}


def as_state(output: Any, like: Any) -> Any:
    """An output in the shape and type of an input. A runtime may give whole numbers as floats."""
    return (output if like.dtype.kind == "f" else np.rint(output)).astype(like.dtype).reshape(like.shape)
