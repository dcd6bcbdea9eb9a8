"""Which operators hold a graph's float weights."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

from paritygate.pipeline.passes.graphs import attribute, constant, load_graph


def float_bytes_by_operator(graph: Path, keep_float: Collection[str]) -> Counter[str]:
    """The bytes of float weights by operator. Grouped convolutions and the nodes of `keep_float` count apart."""
    held = Counter[str]()
    for node in load_graph(graph).graph:
        kind = "grouped Conv" if node.op_type == "Conv" and attribute(node, "group", 1) > 1 else node.op_type
        arrays = (array for array in map(constant, node.inputs) if array is not None and array.dtype.kind == "f")
        held["keep_float" if node.name in keep_float else kind] += sum(array.nbytes for array in arrays)
    return +held
