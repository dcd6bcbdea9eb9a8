"""What each route hands to a converter."""

import re

from paritygate.pipeline.backends.base import Backend, Source
from paritygate.pipeline.errors import ToolError, some
from paritygate.pipeline.exported import Exported
from paritygate.pipeline.files import read_json
from paritygate.pipeline.process.workspace import Workspace
from paritygate.pipeline.repairs import NHWC_INPUT, TRIGGERS, repair
from paritygate.schemas.params import Size
from paritygate.schemas.ports import Interface
from paritygate.schemas.records import Outlines


def prepare_source(model: Exported, backend: Backend, route: str, size: Size | None, workspace: Workspace) -> Source:
    sizes = [size] if size else model.samples.index.sizes
    interface = _at_size(model, size)
    if route == "torchscript":
        if model.record.torchscript_error:
            raise ToolError(f"there is no traced model: {model.record.torchscript_error}")
        return Source(route, model.paths.traced, interface, sizes, [], workspace)
    file, outlines = model.paths.graph(route), read_json(model.paths.simplify.record, Outlines)
    outline = outlines.simplified if route == "simplified" else outlines.exported
    traits = {*outline.traits, *(NHWC_INPUT for port in interface.inputs if port.layout == "nhwc")}
    whole = outline.used_inputs == [port.name for port in interface.inputs]
    if whole and not size and not any(TRIGGERS[name] & traits for name in backend.repairs):
        return Source(route, file, interface, sizes, [], workspace)
    from paritygate.pipeline.graphs import LAYOUT_KEY, fix_inputs, load_graph, save_graph

    graph = fix_inputs(load_graph(file), size) if size else load_graph(file)
    ports = {port.name: port for port in interface.inputs}
    for value in list(graph.graph.inputs):
        value.meta[LAYOUT_KEY] = ports[str(value.name)].layout
    unused = [value for value in graph.graph.inputs if not value.uses()]
    for value in unused:
        graph.graph.inputs.remove(value)
    repairs = repair(graph, backend.repairs)
    interface.inputs = [ports[str(value.name)] for value in graph.graph.inputs]
    for port, value in zip(interface.inputs, graph.graph.inputs, strict=True):
        port.dtype = value.dtype.numpy().name if value.dtype else port.dtype
    if repairs or size or unused:
        save_graph(graph, file := workspace.scratch / "repaired.onnx")
    return Source(route, file, interface, sizes, repairs, workspace)


def _at_size(model: Exported, size: Size | None) -> Interface:
    interface = model.record.interface.model_copy(deep=True)
    if size:
        outputs = model.reference[model.samples.gated(size)[0]]
        for port in interface.inputs:
            port.shape = [size.get(str(length), length) for length in port.shape]
        for port in interface.outputs:
            port.shape = list(outputs[port.name].shape)
    return interface


def name_nodes(model: Exported, route: str, operators: list[str]) -> str:
    """Each operator with the ONNX nodes that use it. A converter may spell it its own way, as in `torch.cumsum`."""
    from paritygate.pipeline.graphs import load_graph

    graph = load_graph(model.paths.graph(route)).graph
    described = []
    for operator in operators:
        plain = re.split(r"[.:]", operator)[-1].replace("_", "").lower()
        names = [str(node.name) for node in graph if node.op_type.lower() == plain]
        described.append(f"{operator} (node {some(names, 2)})" if names else operator)
    return f"no support for {some(described)}"
