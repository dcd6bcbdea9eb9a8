"""Normalisations, written with means and square roots."""

from collections.abc import Iterable
from functools import reduce

from paritygate.pipeline.passes.base import Example, GraphPass, weights
from paritygate.pipeline.passes.tensors import FLOAT, Call, Lowering, NotLowerable, Tensor, lower


def _moments(values: Tensor, axes: Iterable[int], call: Call) -> tuple[Tensor, Tensor, Tensor]:
    """The standardised values, their mean, and their deviation."""
    centered = values - (mean := values.reduce("Mean", *(axes := list(axes))))
    deviation = ((centered * centered).reduce("Mean", *axes) + call.setting("epsilon", 1e-5)).apply("Sqrt")
    return centered / deviation, mean, deviation


def _by_channel(call: Call, position: int) -> Tensor:
    return call[position].reshape(1, -1, *[1] * (call[0].rank - 2))


def _batch(call: Call) -> Tensor:
    """In training mode, which is how a layer without running statistics is exported, it uses those of the input."""
    if call.is_used(1) or call.is_used(2):
        raise NotLowerable
    scale, shift = _by_channel(call, 1), _by_channel(call, 2)
    if call.setting("training_mode"):
        return _moments(call[0], [0, *range(2, call[0].rank)], call)[0] * scale + shift
    scale = scale / (_by_channel(call, 4) + call.setting("epsilon", 1e-5)).apply("Sqrt")
    return call[0] * scale + (shift - _by_channel(call, 3) * scale)


def _groups(call: Call) -> Tensor:
    batch, channels, *_ = shape = call[0].shape
    grouped = call[0].reshape(batch, call.setting("num_groups", channels), -1)
    scale, shift = (call[at].reshape(1, -1, 1) for at in (1, 2))  # for each channel, or at opset 18 for each group
    return (_moments(grouped, [2], call)[0].reshape(batch, scale.shape[1], -1) * scale + shift).reshape(*shape)


def _layer(call: Call) -> list[Tensor] | None:
    values, bias = call[0], call.optional(2)
    axes = range(call.setting("axis", -1) % values.rank, values.rank)
    is_plain = all(one.is_fixed and one.shape == values.shape[-1:] for one in call.operands[1:])
    if len(axes) == 1 and is_plain and not (call.is_used(1) or call.is_used(2)):
        return None
    standard, mean, deviation = _moments(values, axes, call)
    return [standard * call[1] + bias if bias else standard * call[1], mean, 1 / deviation]


def _unit_length(call: Call) -> Tensor:
    values, axis = call[0], call.setting("axis", -1)
    is_euclidean = call.setting("p", 2) == 2
    length = (values * values).reduce("Sum", axis).apply("Sqrt") if is_euclidean else abs(values).reduce("Sum", axis)
    return values / (length + length.equals(0).cast(FLOAT))


def _local_response(call: Call) -> Tensor:
    values, size = call[0], call.setting("size")
    squares, count = (values * values).pad(1, (size - 1) // 2, size // 2), values.shape[1]
    total = reduce(Tensor.__add__, (squares.slice(1, start, start + count) for start in range(size)))
    base = total * (call.setting("alpha", 1e-4) / size) + call.setting("bias", 1.0)
    return values / base.apply("Pow", call.setting("beta", 0.75))


_LOWERINGS: dict[str, Lowering] = {
    "BatchNormalization": _batch,
    "InstanceNormalization": _groups,
    "GroupNormalization": _groups,
    "LayerNormalization": _layer,
    "LpNormalization": _unit_length,
    "LRN": _local_response,
}

PASS = GraphPass(
    summary="Batch, instance, group, local-response and Lp normalisation, with the input's own batch statistics too.",
    trigger=_LOWERINGS,
    edit=lambda model: lower(model, _LOWERINGS),
    examples=[
        Example(
            f"(float[2,4,2,3] x) => (float[2,4,2,3] y) {{ t = Tanh(x) {line} }}",
            {"w": weights(4), "v": abs(weights(4)), "m": weights(4), "s": abs(weights(4)), "plane": weights(2, 3)},
            opset=21,
        )
        for line in [
            "y, mean, variance = BatchNormalization<training_mode=1>(t, w, v, m, s)",
            "y = BatchNormalization(t, w, v, w, v)",
            "y = GroupNormalization<num_groups=2, epsilon=0.01>(t, w, v)",
            "y = LayerNormalization<axis=2, epsilon=0.01>(t, plane)",
            "y = LpNormalization<axis=1>(t)",
            "y = LRN<size=3, alpha=0.5>(t)",
        ]
    ],
)
