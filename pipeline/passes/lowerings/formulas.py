"""Elementwise operators that some runtime lacks or gets wrong, as formulas of those that all have."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from paritygate.pipeline.passes.base import Example, GraphPass, assume, floats, integers
from paritygate.pipeline.passes.lowerings.reductions import LARGEST
from paritygate.pipeline.passes.tensors import FLOAT, Call, Lowering, Tensor, lower

NO_ZERO_BASE = "Powers are finite, and zero is not raised to a negative one."


def _sign(x: Tensor) -> Tensor:
    return (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)


def rounded_to_even(x: Tensor) -> Tensor:
    """To the nearest whole number, and from half way to the even one."""
    floor = x.apply("Floor")
    bounded = x.apply("Clip", -LARGEST, LARGEST)
    rest = bounded - (below := bounded.apply("Floor"))
    is_odd = below - (below * 0.5).apply("Floor") * 2
    return floor + (rest > 0.5).cast(FLOAT) + rest.equals(0.5).cast(FLOAT) * is_odd


def _softplus(x: Tensor) -> Tensor:
    return x.apply("Relu") + ((-abs(x)).apply("Exp") + 1).apply("Log")


def _log_of_root(x: Tensor, added: float) -> Tensor:
    """log(x + sqrt(x² + added)) for x ≥ 0, in a form that squares nothing above 1."""
    large, small = x.apply("Max", 1), x.apply("Min", 1)
    inverse = 1 / large.apply("Min", 6e4)
    root = (small * small + inverse * inverse * added).apply("Relu").apply("Sqrt")
    return large.apply("Log") + (small + root).apply("Log")


def _is_infinite(call: Call) -> Tensor:
    sides = [("detect_positive", np.inf), ("detect_negative", -np.inf)]
    found = [call[0].equals(end) for name, end in sides if call.setting(name, 1)]
    return reduce(lambda one, other: one.apply("Or", other), found)


def _remainder(call: Call) -> Tensor | None:
    """The division of whole numbers rounds towards zero. The repair `modulo` sees to `fmod` of floats."""
    dividend, divisor = call.operands
    if dividend.dtype == FLOAT and call.setting("fmod"):
        return None
    rest = (
        dividend.apply("Mod", divisor, fmod=1) if dividend.dtype == FLOAT else dividend - dividend / divisor * divisor
    )
    return rest if call.setting("fmod") else rest + (rest * _sign(divisor) < 0).cast(rest.dtype) * divisor


def _power(call: Call) -> Tensor | None:
    base, exponent = call.operands
    if exponent.is_fixed and exponent.array.size == 1 and exponent.rank <= base.rank:
        power = float(exponent.array.item())
        if power.is_integer() and 0 < abs(power) <= 16:
            product = reduce(Tensor.__mul__, [base] * int(abs(power)))
            return product if power > 0 else 1 / product
        if power == 0.5 and base.dtype == FLOAT:
            return base.apply("Sqrt")
    if base.dtype != FLOAT:
        return None
    exponent = exponent.cast(FLOAT)
    is_odd = (exponent - (exponent * 0.5).apply("Floor") * 2).equals(1).cast(FLOAT)
    is_zero = base.equals(0).cast(FLOAT)  # some runtimes take the logarithm of it
    size = (abs(base) + is_zero).apply("Pow", exponent) * (1 - is_zero * (exponent > 0).cast(FLOAT))
    assume(call.node, NO_ZERO_BASE)
    return size * (1 - (base < 0).cast(FLOAT) * is_odd * 2)


def _in_pairs(call: Call) -> Tensor | None:
    kind, operands = call.node.op_type, call.operands
    if kind in ("Min", "Max"):
        return None if len(operands) == 2 else reduce(lambda one, other: one.apply(kind, other), operands)
    total = reduce(Tensor.__add__, operands)
    return total / len(operands) if kind == "Mean" else total


def _clip(call: Call) -> Tensor | None:
    values, low, high = call[0], call.optional(1), call.optional(2)
    if low and high and low.is_fixed and high.is_fixed and low.array < high.array and values.dtype == FLOAT:
        return None
    values = values.apply("Max", low) if low else values
    return values.apply("Min", high) if high else values


def _compared_at_one_shape(call: Call) -> Tensor | None:
    """MNN compares wrongly where both sides are broadcast."""
    shape = call.result.shape
    if any(one.shape == shape for one in call.operands):
        return None
    return call.op(call.node.op_type, *(one.expand(*shape) for one in call.operands))


_OF_ONE: dict[str, Callable[[Tensor], Tensor]] = {
    "Sign": _sign,
    "Round": rounded_to_even,
    "Softplus": _softplus,
    "Reciprocal": lambda x: 1 / x,
    "Tan": lambda x: x.apply("Sin") / x.apply("Cos"),
    "Sinh": lambda x: x.apply("Tanh") * (x.apply("Exp") + (-x).apply("Exp")) * 0.5,
    "Cosh": lambda x: (x.apply("Exp") + (-x).apply("Exp")) * 0.5,
    "Asinh": lambda x: _sign(x) * _log_of_root(abs(x), 1),
    "Acosh": lambda x: _log_of_root(x, -1),
    "Atanh": lambda x: ((1 + x).apply("Log") - (1 - x).apply("Log")) * 0.5,
    "Log1p": lambda x: (x + 1).apply("Log"),
    "Expm1": lambda x: x.apply("Exp") - 1,
}
_LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(_OF_ONE, lambda call: _OF_ONE[call.node.op_type](call[0])),
    **dict.fromkeys(["Sum", "Mean", "Min", "Max"], _in_pairs),
    **dict.fromkeys(["Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Equal"], _compared_at_one_shape),
    "IsInf": _is_infinite,
    "Xor": lambda call: abs(call[0].cast(FLOAT) - call[1].cast(FLOAT)) > 0.5,
    "Mod": _remainder,
    "Pow": _power,
    "Clip": _clip,
}

PASS = GraphPass(
    summary="Rounding, signs, powers, remainders, broadcast comparisons, and functions of one value such as `sinh`.",
    trigger=_LOWERINGS,
    edit=lambda model: lower(model, _LOWERINGS),
    examples=[
        *(
            Example(f"(float[2,8] x) => (float[2,8] y) {{ y = {name}(x) }}", opset=18)
            for name in ("Sign", "Round", "Softplus", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh")
        ),
        Example("(float[2,8] x) => (bool[2,8] y) { y = IsInf(x) }", opset=18),
        Example("(float[3,1] a, float[1,4] b) => (bool[3,4] y) { y = Less(a, b) }", opset=18),
        Example(
            "(int64[2,8] x) => (int64[2,8] y) { y = Mod(x, n) }", {"n": integers(2, -2, 3, -3, 1, 5, -5, 2)}, opset=18
        ),
        Example(
            "(float[2,4] x) => (float[2,4] y) { y = Pow(x, n) }", {"n": floats(0, 1.5, 2, 3)}, opset=18, infinities=()
        ),
    ],
    conditions=[NO_ZERO_BASE],
)
