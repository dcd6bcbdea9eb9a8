"""A cut model's tail as C++ statements, one for each operator. templates/operators.h.j2 has the operators."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline.cpp.literals import literal
from paritygate.schemas.ports import Constant, Step, Tail

_INLINE = 8  # a constant with more values gets a table of its own
_SAME_NAME = ["Abs", "Ceil", "Cos", "Exp", "Floor", "Log", "Sin", "Sqrt", "Tan", "Tanh", "Atan"]
_OF_ONE = {name: f"std::{name.lower()}(x)" for name in _SAME_NAME} | {
    "Round": "std::nearbyint(x)",
    "Sign": "(x > 0) - (x < 0)",
    "Neg": "-x",
    "Reciprocal": "1.0f / x",
    "Relu": "x < 0 ? 0 : x",
    "Sigmoid": "1 / (std::exp(-x) + 1)",
    "Not": "x == 0",
    "IsNaN": "std::isnan(x)",
}
_TESTS = {"Equal": "==", "Greater": ">", "Less": "<", "GreaterOrEqual": ">=", "LessOrEqual": "<="}
_OF_TWO = {name: f"x {sign} y" for name, sign in (_TESTS | {"Add": "+", "Sub": "-", "Mul": "*"}).items()} | {
    "Div": "quotient(x, y)",
    "Pow": "std::pow(x, y)",
    "Max": "std::max(x, y)",
    "Min": "std::min(x, y)",
    "And": "x != 0 && y != 0",
    "Or": "x != 0 || y != 0",
    "Xor": "(x != 0) != (y != 0)",
}
# A reduction's first total, how it takes in a value, and its result.
_REDUCTIONS = {
    "ReduceSum": ("0", "x + y", "x"),
    "ReduceMean": ("0", "x + y", "x / y"),
    "ReduceProd": ("1", "x * y", "x"),
    "ReduceMax": ("-HUGE_VAL", "std::max(x, y)", "x"),
    "ReduceMin": ("HUGE_VAL", "std::min(x, y)", "x"),
    "ReduceL2": ("0", "x + y * y", "std::sqrt(x)"),
}
_UPDATES = {"none": "y", "add": "x + y", "mul": "x * y", "max": "std::max(x, y)", "min": "std::min(x, y)"}
# {N} is an input, {LN} the same as a list of integers, and any other name a setting, with its default after it.
_CALLS = {
    "Identity": "{0}",
    "Clip": "clip({0}, {1}, {2})",
    "Where": "where({0}, {1}, {2})",
    "MatMul": "matrix_product({0}, {1})",
    "Softmax": "softmax({0}, {axis=-1})",
    "Shape": "shape_of({0}, {start=0}, {end=INT64_MAX})",
    "Size": "Tensor::of_integers(Shape(), Shape(1, {0}.size()))",
    "Range": "range({0}, {1}, {2})",
    "Reshape": "reshape({0}, {L1}, {allowzero=0})",
    "Flatten": "flatten({0}, {axis=1})",
    "Squeeze": "squeeze({0}, {L1})",
    "Unsqueeze": "unsqueeze({0}, {L1})",
    "Transpose": "transpose({0}, {perm=Shape()})",
    "Expand": "expand({0}, {L1})",
    "Tile": "tile({0}, {L1})",
    "Slice": "slice({0}, {L1}, {L2}, {L3}, {L4})",
    "Pad": "pad({0}, {L1}, {2}, {L3})",
    "Gather": "gather({0}, {1}, {axis=0})",
    "GatherElements": "taken({0}, element_places({0}, {1}, {axis=0}), {1}.shape)",
    "GatherND": "gather_slices({0}, {1}, {batch_dims=0})",
    "NonZero": "non_zero({0})",
    "CumSum": "cumulative_sum({0}, integer({1}), {exclusive=0}, {reverse=0})",
    "TopK": "top_k({0}, integer({1}), {axis=-1}, {largest=1})",
    "NonMaxSuppression": "non_max_suppression({0}, {1}, {2}, {3}, {4}, {center_point_box=0})",
}


class NoOperator(ToolError):
    """The tail has an operator that the C++ lacks."""


@dataclass
class TailCode:
    """The body of `run_tail`. `tables` holds the large constants, each with its element type."""

    statements: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    tables: dict[str, tuple[str, list[Any]]] = field(default_factory=dict)


def tail_code(tail: Tail, file_outputs: list[str]) -> TailCode:
    """`file_outputs` names the outputs of the model's file, in their order. It raises NoOperator."""
    writer = _Writer(tail)
    for name, dtype in tail.inputs.items():
        writer.define([name], "output", _cast(f"outputs[{file_outputs.index(name)}]", dtype))
    for step in tail.steps:
        label = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", step.op).lower()
        writer.define(step.outputs, label, writer.expression(step), step.op in ("Split", "TopK"))
    writer.code.results = [writer.tensor(port.name) for port in tail.outputs]
    return writer.code


class _Writer:
    def __init__(self, tail: Tail) -> None:
        self.code, self._constants, self._names = TailCode(), tail.constants, {"": "Tensor()"}

    def define(self, outputs: list[str], label: str, expression: str, is_list: bool = False, prefix: str = "") -> None:
        name = f"{label}_{len(self.code.statements)}"
        self.code.statements.append(
            f"{prefix}const {'std::vector<Tensor>' if is_list else 'Tensor'} {name} = {expression};"
        )
        self._names |= {own: f"{name}[{at}]" if is_list else name for at, own in enumerate(outputs) if own}

    def tensor(self, name: str) -> str:
        """The variable that holds it. A constant is defined where it is first used."""
        if name not in self._names:
            self.define([name], "constant", self._constant(self._constants[name]), prefix="static ")
        return self._names[name]

    def _integers(self, name: str) -> str:
        if (known := self._constants.get(name)) and len(known.values) <= _INLINE:
            return literal(list(map(int, known.values)))
        return f"{self.tensor(name)}.integers" if name else "{}"

    def _constant(self, constant: Constant) -> str:
        is_float = constant.dtype.startswith("float")
        values = [_as_float32(one) if is_float else int(one) for one in constant.values]
        listed = literal(values)
        if len(values) > _INLINE:
            self.code.tables[name := f"table_{len(self.code.tables)}"] = "float" if is_float else "int64_t", values
            listed = f"{{std::begin({name}), std::end({name})}}"
        return f"Tensor::of_{'floats' if is_float else 'integers'}({literal(constant.shape)}, {listed})"

    def expression(self, step: Step) -> str:
        op, settings = step.op, step.settings

        def filled(call: str) -> str:
            def value(found: re.Match[str]) -> str:
                if found["setting"]:
                    return literal(settings[found["setting"]]) if found["setting"] in settings else found["default"]
                name = [*step.inputs, *[""] * 5][int(found["input"])]
                return self._integers(name) if found["list"] else self.tensor(name)

            return re.sub(r"\{(?:(?P<list>L?)(?P<input>\d)|(?P<setting>\w+)=(?P<default>[^}]*))}", value, call)

        if op in _OF_ONE or op in _OF_TWO or op == "Mod":
            return self._elementwise(step)
        if op in _REDUCTIONS and not (settings.get("noop_with_empty_axes") and self._may_lack_axes(step)):
            first, add, finish = _REDUCTIONS[op]
            return filled("reduce({0}, {L1}, {keepdims=1}, ") + f"{first}, {_function(add)}, {_function(finish)})"
        if op in ("ArgMax", "ArgMin"):
            sign = (">" if op == "ArgMax" else "<") + "=" * bool(settings.get("select_last_index"))
            return filled("best_place({0}, {axis=0}, {keepdims=1}, ") + f"{_function(f'x {sign} y')})"
        if op in ("ScatterElements", "ScatterND"):
            places = "slice_places({0}, {1}, 0)" if op == "ScatterND" else "element_places({0}, {1}, {axis=0})"
            update = _function(_UPDATES[str(settings.get("reduction", "none"))])
            return filled(f"scatter({{0}}, {places}, {{2}}, ") + f"{update})"
        special: dict[str, Callable[[], str]] = {
            "Cast": lambda: _cast(self.tensor(step.inputs[0]), str(settings["to"])),
            "Concat": lambda: f"concat({{{', '.join(map(self.tensor, step.inputs))}}}, {settings['axis']})",
            "Split": lambda: filled("split({0}, {L1}, {axis=0}, ") + f"{len(step.outputs)})",
            "Compress": lambda: filled(
                f"compress({'{0}' if 'axis' in settings else 'reshape({0}, {-1}, 1)'}, {{1}}, {{axis=0}})"
            ),
            "ConstantOfShape": lambda: f"expand({self._scalar(settings)}, {filled('{L0}')})",
        }
        if op in special:
            return special[op]()
        if op not in _CALLS or settings.get("mode", "constant") != "constant":
            raise NoOperator(f"its tail has {op}{f' with mode {mode}' if (mode := settings.get('mode')) else ''}")
        return filled(_CALLS[op])

    def _may_lack_axes(self, step: Step) -> bool:
        axes = self._constants.get([*step.inputs, ""][1])
        return not (axes and axes.values)

    def _scalar(self, settings: dict[str, Any]) -> str:
        value = settings.get("value", 0)
        return self._constant(Constant(dtype=settings.get("to", "float32"), shape=[], values=[value]))

    def _elementwise(self, step: Step) -> str:
        result, *others = map(self.tensor, step.inputs)
        if step.op in _OF_ONE:
            result = f"each({result}, [](auto x) {{ return {_OF_ONE[step.op]}; }})"
        rest = f"{'truncated' if step.settings.get('fmod') else 'floored'}_rest(x, y)"
        for other in others:
            result = f"each({result}, {other}, {_function(_OF_TWO.get(step.op, rest))})"
        return f"to_integers({result})" if step.op in (*_TESTS, "IsNaN") else result


def _function(body: str) -> str:
    parameters = (f"auto {name}" if re.search(rf"\b{name}\b", body) else "auto" for name in "xy")
    return f"[]({', '.join(parameters)}) {{ return {body}; }}"


def _cast(tensor: str, dtype: str) -> str:
    if dtype == "bool":
        return f"to_integers(each({tensor}, [](auto x) {{ return x != 0; }}))"
    return f"to_{'floats' if dtype.startswith('float') else 'integers'}({tensor})"


def _as_float32(value: Any) -> float:
    """With no more digits than a float32 needs."""
    import numpy as np

    with np.errstate(over="ignore"):
        return float(str(np.float32(float(value))))
