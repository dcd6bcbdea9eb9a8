"""From what the probes have shown to the contract that ships."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from paritygate.pipeline.model.exported import Exported
from paritygate.pipeline.probes.domains import lengths_of, outside
from paritygate.schemas.contract import Contract, Sum
from paritygate.schemas.params import Size
from paritygate.schemas.probes import Probed

if TYPE_CHECKING:
    import onnx_ir as ir

_KEEP_VALUES = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


def contract_of(model: Exported, probed: Probed, gated: Sequence[int], size: Size | None = None) -> Contract:
    """`gated` are the samples that the gate has run. A build for one `size` has no dynamic dimension."""
    types = {port.name: port.dtype for port in model.record.interface.inputs}
    contract = Contract(types=types, values=model.record.id_ranges | probed.values)
    if not size:
        contract.dimensions = lengths_of(probed.domain)
        base, sums = probed.domain.base, probed.domain.sums if probed.domain.is_tied else {}
        contract.sums = {
            name: Sum(of=of, plus=base[name] - sum(map(base.__getitem__, of))) for name, of in sums.items()
        }
        passed = [*model.samples.sizes_of(gated), *model.samples.index.without_samples]
        contract.sizes = sorted(outside(probed.domain, passed), key=lambda one: tuple(one.values()))
    return contract


def id_ranges(graph: "ir.Model", model: Exported) -> dict[str, tuple[int, int]]:
    """For each input whose values pick rows of a constant table, the least and the greatest that the table has."""
    found = {}
    for value in graph.graph.inputs:
        if rows := min(_table_lengths(value), default=0):
            counts_back = any((sample[str(value.name)] < 0).any() for sample in model.samples.stored)
            found[str(value.name)] = -rows * counts_back, rows - 1
    return found


def _table_lengths(value: "ir.Value") -> Iterator[int]:
    from paritygate.pipeline.passes.graphs import attribute, constant

    for node, position in value.uses():
        if node.op_type in _KEEP_VALUES and position == 0:
            yield from _table_lengths(node.outputs[0])
        elif node.op_type == "Gather" and position == 1 and (table := constant(node.inputs[0])) is not None:
            yield table.shape[attribute(node, "axis", 0)]
