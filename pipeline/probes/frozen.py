"""Naming the line of the model's code that tracing froze, and how to write it so that it does not."""

from pathlib import Path
from typing import TYPE_CHECKING

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.errors import some
from paritygate.pipeline.model.python_reads import Effect, PythonRead
from paritygate.schemas.verdict import Cause

if TYPE_CHECKING:
    from paritygate.pipeline.model.exporters.worker import Worker

MOST_SUSPECTS = 8  # each costs two traces
# By whether the read depends on values, and whether it is a condition.
_REWRITES = {
    (True, True): "Always run a branch that only skips work, and remove one that only guards training. Otherwise "
    "compute both sides, and choose with `torch.where(condition, one, other)`. Give a loop a fixed number of rounds.",
    (True, False): "Keep the value a tensor. Choose among results with `torch.stack(results)[index]`, cut with a mask "
    "such as `torch.arange(length) < count`, and loop over all experts, with a mask for each.",
    (False, True): "Drop the condition and always run the general path, which may pad by 0. Or leave that step to "
    "your application.",
    (False, False): "Compute with the size as it is, with no int(), float(), len() or math function around it. In "
    "place of a loop over it, use one tensor operation, or make one step the model and give it `state`.",
}


def frozen_cause(read: PythonRead, effect: Effect | None, evidence: str) -> Cause:
    """`evidence` is a sentence, or the rest of one, about the value that was frozen."""
    is_condition = isinstance(read.value, bool)
    what = f"{'branches on' if is_condition else 'takes a number from'} {'a value' if read.inputs else 'a size'}"
    lacks = f" The graph lacks the weights of {some(effect.weights, 4)}." if effect and effect.weights else ""
    return Cause(
        kind="traced_branch",
        message=f"At {read.line}, Python {what}, and tracing froze it as {read.text}{evidence}{lacks}",
        fix=_REWRITES[bool(read.inputs), is_condition],
    )


def find_frozen(
    torch: "Worker", right: Arrays, wrong: Arrays, label: str, reads: list[PythonRead] | None = None
) -> Cause | None:
    """The first read that differs between two inputs and changes the trace. `reads` are those for `right`, if known."""
    reads = torch.python_reads(right) if reads is None else reads
    theirs = {one.key: one for one in torch.python_reads(wrong)} if reads else {}
    differing = [(one, theirs[one.key]) for one in reads if theirs.get(one.key, one).text != one.text]
    for read, other in differing[:MOST_SUSPECTS]:
        if effect := torch.effect_of(right, read, [other.value]):
            return frozen_cause(read, effect, f", where {label} needs {other.text}.")
    return None


def first_changed_node(graph: Path, other: Path) -> str | None:
    """The name of the first node whose operator, settings or constants differ between two exports of a model."""
    import onnx

    ours, theirs = onnx.load(graph).graph, onnx.load(other).graph
    constants = {one.name for one, own in zip(ours.initializer, theirs.initializer, strict=False) if one != own}
    for node, own in zip(ours.node, theirs.node, strict=False):
        if (node.op_type, node.attribute) != (own.op_type, own.attribute) or constants.intersection(node.input):
            return str(node.name)
    return None


def frozen_node_cause(node: str, line: str | None) -> Cause:
    return Cause(
        kind="traced_branch",
        message=f"At {line or f'node {node}'}, the exporter froze a size.",
        fix="Write that operation another way, or give the input one fixed size.",
        node=node,
    )
