"""The simulator as a session. It shows intermediates only as outputs, so tracing means building again."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from paritygate.pipeline._support.arrays import Arrays, evenly, rms
from paritygate.pipeline._support.progress import counted
from paritygate.pipeline.backends.base import Source
from paritygate.pipeline.passes.node_names import MOVES
from paritygate.pipeline.places.blobs import Blob
from paritygate.pipeline.places.cpu import MAX_COPIES
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.runtime.tensors import with_tail
from paritygate.schemas.ports import Port

if TYPE_CHECKING:
    import onnx_ir as ir

MAX_EXPOSED = 150
DISTURBED_ABOVE = 0.05
WORTH_A_FORK = 0.05  # seconds of a sample
_SAMPLES_PER_FORK = 8
_IN_TIME = 4 * _SAMPLES_PER_FORK  # a whole batch has the time limit of one call
_LAYERS = {"Conv", "ConvTranspose", "Gemm", "LayerNormalization", "Relu", "Resize"}
_QDQ = {"QuantizeLinear", "DequantizeLinear"}


class SimulatorSession(Session):
    source: Source
    build_again: Callable[[Source], Session]

    def run_all(self, samples: Sequence[Arrays], indices: Sequence[int], description: str) -> Iterator[Arrays]:
        """Once a sample has proved slow enough, the others run in batches, each in forks of the simulator."""
        count, ready, is_slow = min(self.child.workspace.threads, MAX_COPIES), deque[Arrays](), False
        for at, index in enumerate(counted(indices, description)):
            if not ready and is_slow and count > 1:
                batch = [samples[one] for one in indices[at : at + count * _SAMPLES_PER_FORK]]
                ready.extend(self.child.remote.run_side_by_side(batch, count))
            elif not ready:
                start = time.monotonic()
                ready.append(self.run(samples[index]))
                is_slow = WORTH_A_FORK <= time.monotonic() - start < self.child.workspace.tools.timeout / _IN_TIME
            yield ready.popleft()

    def trace(self, inputs: Arrays) -> tuple[list[Blob], Arrays]:
        """Builds again with intermediates as outputs. If that changes the results, as in attention, with fewer."""
        usual, (blobs, outputs) = self.run(inputs), self._exposing(inputs, lambda node: True)
        if any(rms(outputs[name] - one) > DISTURBED_ABOVE * rms(one) for name, one in usual.items()):
            return self._exposing(inputs, lambda node: node.op_type in _LAYERS)
        return blobs, outputs

    def _exposing(self, inputs: Arrays, wanted: Callable[["ir.Node"], bool]) -> tuple[list[Blob], Arrays]:
        from paritygate.pipeline.passes.graphs import computed_from_inputs, infer_shapes, load_graph, save_graph

        workspace = self.source.workspace.inside("exposed")
        model = infer_shapes(load_graph(self.source.file))
        own = {value: port.name for value, port in zip(model.graph.outputs, self.interface.outputs, strict=True)}
        extra = evenly(
            [value for value in computed_from_inputs(model) if value not in own and _is_worth_exposing(value, wanted)],
            MAX_EXPOSED,
        )
        model.graph.outputs.extend(extra)
        save_graph(model, file := workspace.scratch / "exposed.onnx")
        ports = [Port(name=f"exposed {value.name}", runtime_name="", shape=[], dtype="float32") for value in extra]
        keys = own | {value: port.name for value, port in zip(extra, ports, strict=True)}
        interface = self.source.interface.model_copy(
            update={"outputs": self.source.interface.outputs + ports, "tail": None}
        )
        with self.build_again(replace(self.source, file=file, interface=interface, workspace=workspace)) as session:
            session.rebind(session.interface.model_copy(update={"inputs": self.interface.inputs}))
            values = session.run(inputs)
        blobs = [
            Blob(str(value.name), str(node.name), node.op_type, values[keys[value]])
            for node in model.graph
            for value in node.outputs
            if value in keys
        ]
        return blobs, with_tail(self.interface.model_dump(), {name: values[name] for name in own.values()})


def _is_worth_exposing(value: "ir.Value", wanted: Callable[["ir.Node"], bool]) -> bool:
    """False for mere moves and for what the NPU fuses with its activation, so that the build changes little."""
    node, users = value.producer(), [user.op_type for user in value.consumers()]
    computes = node is not None and node.op_type not in MOVES and wanted(node)
    if node and _QDQ.intersection([node.op_type, *users]):  # rknn-toolkit2 2.5 fails on an output at such a pair
        return False
    return (
        computes
        and str(value.dtype) == "FLOAT"
        and value.shape is not None
        and value.shape.is_static()
        and users != ["Relu"]
    )
