"""An LSTM, GRU or plain RNN, written out step by step."""

import numpy as np

from paritygate.pipeline.passes.base import Example, GraphPass, weights
from paritygate.pipeline.passes.tensors import Call, NotLowerable, Tensor, lower

MAX_STEPS = 1024
_DEFAULT_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


def _unrolled(call: Call) -> list[Tensor]:
    batch_first, direction = call.setting("layout", 0), call.setting("direction", "forward")
    steps = call[0].move(1, 0) if batch_first else call[0]
    count, batch, _ = steps.shape
    is_ragged = (lengths := call.optional(4)) and (lengths.array != count).any()
    unusual = any(call.setting(name) for name in ("clip", "input_forget", "activation_alpha")) or call.optional(7)
    if count > MAX_STEPS or is_ragged or unusual:
        raise NotLowerable
    runs = [
        _one_direction(call, steps, side, backwards=side == 1 or direction == "reverse")
        for side in range(call[1].shape[0])
    ]
    width = call[2].shape[-1]
    sequence = call.join([run[0].reshape(count, 1, batch, width) for run in runs], 1)
    states = [call.join([run[at].reshape(1, batch, width) for run in runs], 0) for at in (1, 2)]
    return [sequence.move(2, 0), *(one.move(1, 0) for one in states)] if batch_first else [sequence, *states]


def _one_direction(call: Call, steps: Tensor, side: int, backwards: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Every step's output, the last one, and an LSTM's last cell."""
    kind, (count, batch, _), width = call.node.op_type, steps.shape, call[2].shape[-1]
    usual = _DEFAULT_ACTIVATIONS[kind]
    activations = list(call.setting("activations", usual * 2))[side * len(usual) :]
    from_input, from_state = (call[at].array[side].T for at in (1, 2))
    biases = np.zeros(2 * from_state.shape[1], "f") if (given := call.optional(3)) is None else given.array[side]
    input_bias, state_bias = np.split(biases, 2)
    projected = steps.reshape(count * batch, -1) @ from_input + input_bias
    state, cell = (
        call.constant(np.zeros((batch, width), "f"))
        if (first := call.optional(at)) is None
        else first.take(np.array(side), call.setting("layout", 0))
        for at in (5, 6)
    )

    def part(values: Tensor, number: int) -> Tensor:
        return values.slice(1, number * width, (number + 1) * width)

    outputs = {}
    for step in reversed(range(count)) if backwards else range(count):
        new, old = projected.slice(0, step * batch, (step + 1) * batch), state @ from_state + state_bias
        both = new + old
        if kind == "RNN":
            state = both.apply(activations[0])
        elif kind == "LSTM":
            enter, leave, forget = (part(both, number).apply(activations[0]) for number in range(3))
            cell = forget * cell + enter * part(both, 3).apply(activations[1])
            state = leave * cell.apply(activations[2])
        else:
            update, reset = (part(both, number).apply(activations[0]) for number in range(2))
            if call.setting("linear_before_reset"):
                kept = reset * part(old, 2)
            else:
                kept = (reset * state) @ from_state[:, 2 * width :] + state_bias[2 * width :]
            state = (1 - update) * (part(new, 2) + kept).apply(activations[1]) + update * state
        outputs[step] = state
    return call.join([outputs[step] for step in range(count)], 0), state, cell


PASS = GraphPass(
    summary="`LSTM`, `GRU` and `RNN`, written out for up to 1,024 steps.",
    trigger=_DEFAULT_ACTIVATIONS,
    edit=lambda model: lower(model, dict.fromkeys(_DEFAULT_ACTIVATIONS, _unrolled)),
    examples=[
        Example(
            """(float[3,2,3] x) => (float[3,2,2,2] y, float[2,2,2] h, float[2,2,2] c) {
                t = Tanh(x) y, h, c = LSTM<hidden_size=2, direction="bidirectional">(t, w, r, b)
            }""",
            {"w": weights(2, 8, 3), "r": weights(2, 8, 2), "b": weights(2, 16)},
            opset=18,
        ),
        *(
            Example(
                f"""(float[3,2,3] x, float[1,2,2] s) => (float[3,1,2,2] y) {{
                    t = Tanh(x) h = Tanh(s) y = GRU<hidden_size=2, linear_before_reset={before}>(t, w, r, b, "", h)
                }}""",
                {"w": weights(1, 6, 3), "r": weights(1, 6, 2), "b": weights(1, 12)},
                opset=18,
            )
            for before in (0, 1)
        ),
    ],
)
