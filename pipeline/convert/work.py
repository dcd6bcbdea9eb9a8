"""Weighing a graph's counted work in float and in int8, so that a method is chosen the same way on any computer.

The unit is one multiply-add in float. `python -m benchmarks.inference` holds the weighing against measured times.
"""

from collections.abc import Callable, Mapping

from paritygate.pipeline.backends.int8 import Price
from paritygate.schemas.records import GraphCount, LayerKind, NodeCount

ANY_VALUE = 20  # computing and storing one value of any tensor
WINOGRAD = 0.45  # a fast 3 × 3 convolution's multiply-add, with its transforms; no int8 build has those
NEGLIGIBLE = 5e6  # less than a runtime's own steps around a call take
PAYS = 0.9  # of the work in float


def work_of(graph: GraphCount, prices: Mapping[LayerKind, Price], is_int8: Callable[[str], bool]) -> float:
    """A layer is in int8 if its kind has a price, and `is_int8` says so of its node."""

    def of_node(node: NodeCount, price: Price | None) -> float:
        price = price or Price(WINOGRAD if node.kind == "winograd" else 1, 0)
        return price.multiply_add * node.multiply_adds + (ANY_VALUE + price.value) * node.values

    return sum(
        of_node(node, prices[node.kind] if node.kind in prices and is_int8(name) else None)
        for name, node in graph.nodes.items()
    )
