"""Applies a backend's passes to a graph, in a child process."""

from contextlib import suppress
from functools import partial

import onnx_ir as ir

from paritygate.pipeline._support.arrays import Arrays, Lazy
from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.passes.base import assumed, edited
from paritygate.pipeline.passes.cutting import cut_before_slow_top_k, end_at, live_tensors_after, tail_after
from paritygate.pipeline.passes.decoding import find_decoding
from paritygate.pipeline.passes.folding import fold, settle_graph
from paritygate.pipeline.passes.graphs import SAMPLES_KEY, fix_inputs, load_graph, mark_layouts, save_graph
from paritygate.pipeline.passes.proof import Proof, repair
from paritygate.pipeline.passes.registry import CUT_DECODING, all_passes
from paritygate.pipeline.runtime.tensors import with_tail
from paritygate.schemas.ports import Port, Tail
from paritygate.schemas.records import RepairOutcome, RepairRequest

_PASSES = all_passes()


class Worker:
    def repair(self, request: RepairRequest, threads: int) -> RepairOutcome:
        tail = tail_after(settle_graph(_sized(request)), request.cut, request.outputs) if request.cut else None
        tail, why_cut = _decoding_as_tail(request) if request.cuts_decoding else (tail, None)
        outputs: list[Port] | None = None
        faster_cut: list[str] = []

        def load() -> ir.Model:
            nonlocal outputs, faster_cut
            model = _sized(request)
            if tail:
                outputs = end_at(model, tail.inputs)
            if request.up_to:
                outputs = end_at(model, live_tensors_after(model, request.up_to))
            if request.lowers:
                model = settle_graph(model)
                faster_cut = [] if outputs else cut_before_slow_top_k(model)
            mark_layouts(model, request.inputs)
            for value in [value for value in model.graph.inputs if not value.uses()]:
                model.graph.inputs.remove(value)
            if request.ranges_from:
                model.graph.meta[SAMPLES_KEY] = Lazy(request.ranges_from, Samples(request.samples).tensors)
            return model

        def finish(values: Arrays) -> Arrays:
            if not tail or not outputs or request.up_to:
                return values
            return with_tail({"tail": tail.model_dump()}, {port.name: values[port.runtime_name] for port in outputs})

        passes = {name: _PASSES[name] for name in request.passes}
        prove = partial(Proof, request=request, threads=threads, finish=finish) if request.indices else None
        model, applied, disproved = repair(load, passes, prove)
        applied = [CUT_DECODING, *applied] if why_cut else applied
        ports = {port.name: port for port in request.inputs}
        inputs = [ports[str(value.name)] for value in model.graph.inputs]
        for port, value in zip(inputs, model.graph.inputs, strict=True):
            port.dtype = value.dtype.numpy().name if value.dtype else port.dtype
        outcome = RepairOutcome(inputs=inputs, applied=applied, conditions=assumed(model), disproved=disproved)
        outcome.outputs, outcome.tail = outputs, None if request.up_to else tail
        outcome.why_cut = why_cut
        outcome.edited = edited(model)
        outcome.faster_cut = faster_cut if "top_k" in applied else []
        if applied or outputs or request.size or request.lowers or len(inputs) < len(ports):
            save_graph(model, request.destination)
            outcome.file = request.destination
        return outcome


def _decoding_as_tail(request: RepairRequest) -> tuple[Tail | None, str | None]:
    """With the reason for it. None for both if there is no decoding, or the graph cannot end in front of it."""
    model = _sized(request)
    named = {value.name for node in model.graph for value in node.outputs}  # folding may add others
    has_detections = any(one.kind == "detections" for one in request.kinds.values())
    if found := find_decoding(model := settle_graph(model), has_detections):
        with suppress(ToolError):
            if named.issuperset((tail := tail_after(model, found.cut, request.outputs)).inputs):
                return tail, found.reason
    return None, None


def _sized(request: RepairRequest) -> ir.Model:
    """With a size, the graph is what it would be had the model been declared with that size."""
    model = load_graph(request.graph)
    return fold(fix_inputs(model, request.size)) if request.size else model
