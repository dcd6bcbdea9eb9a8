"""Einsum, as transposes, sums and matrix products of two operands at a time."""

import math

import numpy as np

from paritygate.pipeline.passes.base import Example, GraphPass
from paritygate.pipeline.passes.tensors import Call, Tensor, lower

Term = tuple[Tensor, str]  # with a letter for each axis


def _as_products(call: Call) -> Tensor:
    letters, wanted = _parse_equation(call.setting("equation"), [one.rank for one in call.operands])
    terms = [_simplified(*term) for term in zip(call.operands, letters, strict=True)]
    lengths = {letter: length for tensor, own in terms for letter, length in zip(own, tensor.shape, strict=True)}
    while len(terms) > 1:
        first, second, *rest = terms
        terms = [_product(first, second, wanted + "".join(own for _, own in rest), lengths), *rest]
    tensor, own = _summed(terms[0], wanted)
    ordered = tensor.transpose(*(own.index(letter) for letter in wanted if letter in own))
    return ordered.reshape(*(lengths.get(letter, 1) for letter in wanted))


def _parse_equation(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with digits for the axes that `...` stands for."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    widths = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    digits = "0123456789"[: max(widths)]
    once = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    expanded = [term.replace("...", digits[len(digits) - width :]) for term, width in zip(terms, widths, strict=True)]
    return expanded, (right if arrow else once).replace("...", digits)


def _simplified(tensor: Tensor, letters: str) -> Term:
    """Without axes of length one, which broadcast, and with the diagonal taken where a letter repeats."""
    lengths = {letter: length for letter, length in zip(letters, tensor.shape, strict=True) if length > 1}
    own = "".join(lengths)
    if sum(map(letters.count, own)) == len(own):
        return tensor.reshape(*lengths.values()), own
    indices = np.arange(math.prod(tensor.shape)).reshape(tensor.shape).squeeze()
    long = [own.index(letter) for letter in letters if letter in own]
    return tensor.reshape(-1).take(np.einsum(indices, long, list(range(len(own)))), 0), own


def _summed(term: Term, needed: str) -> Term:
    tensor, own = term
    axes = [axis for axis, letter in enumerate(own) if letter not in needed]
    return tensor.reduce("Sum", *axes, keep=False), "".join(letter for letter in own if letter in needed)


def _product(first: Term, second: Term, needed: str, lengths: dict[str, int]) -> Term:
    (left, ours), (right, theirs) = _summed(first, needed + second[1]), _summed(second, needed + first[1])
    batch = [letter for letter in ours if letter in theirs and letter in needed]
    inner = [letter for letter in ours if letter in theirs and letter not in needed]
    rows, columns = [one for one in ours if one not in theirs], [one for one in theirs if one not in ours]

    def grouped(tensor: Tensor, own: str, *groups: list[str]) -> Tensor:
        ordered = tensor.transpose(*(own.index(letter) for group in groups for letter in group))
        return ordered.reshape(*(math.prod(lengths[letter] for letter in group) for group in groups))

    left, right = grouped(left, ours, batch, rows, inner), grouped(right, theirs, batch, inner, columns)
    result = "".join(batch + rows + columns)
    return (left @ right if inner else left * right).reshape(*(lengths[letter] for letter in result)), result


def _gemm(call: Call) -> Tensor:
    left, right = (
        call[at].transpose(1, 0) if call.setting(name) else call[at] for at, name in enumerate(["transA", "transB"])
    )
    alpha, beta, product = call.setting("alpha", 1), call.setting("beta", 1), left @ right
    product = product if alpha == 1 else product * alpha
    return product + (bias if beta == 1 else bias * beta) if (bias := call.optional(2)) else product


def _outer_product(call: Call) -> Tensor | None:
    """RKNN loses what is added to a product whose inner length is one."""
    left, right = call.operands
    return left * right if min(left.rank, right.rank) > 1 and left.shape[-1] == 1 else None


PASS = GraphPass(
    summary="`Einsum`, with any equation, `Gemm`, and outer products.",
    trigger=["Einsum", "Gemm", "MatMul"],
    edit=lambda model: lower(model, {"Einsum": _as_products, "Gemm": _gemm, "MatMul": _outer_product}),
    examples=[
        Example(
            f"""(float[{first}] a, float[{second}] b) => (float[{result}] y) {{
                s = Tanh(a) t = Tanh(b) y = Einsum<equation="{equation}">(s, t)
            }}""",
            opset=18,
        )
        for equation, first, second, result in [
            ("btha,bthc->bhac", "1,3,2,4", "1,3,2,5", "1,2,4,5"),
            ("...ij,...jk", "2,3,4", "1,4,2", "2,3,2"),
            ("iij,kl->lji", "3,3,2", "2,4", "4,2,3"),
        ]
    ],
)
