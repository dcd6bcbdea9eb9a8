"""Explaining why ONNX Runtime cannot load or run a graph, in terms of the model's code."""

import re
from contextlib import suppress
from pathlib import Path

from paritygate.pipeline._support.errors import ParitygateError, ToolError
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.convert.export import source_line
from paritygate.pipeline.convert.fixes import untried_fixes
from paritygate.pipeline.data.ports import describe_size
from paritygate.pipeline.model.exported import Exported
from paritygate.pipeline.model.reference import open_torch
from paritygate.pipeline.passes.node_names import module_of
from paritygate.pipeline.probes.frozen import find_frozen
from paritygate.schemas.verdict import Cause

_NODE = re.compile(r"(?:Name:'|[Nn]ode (?:with name )?[('])([^')]+)")
_MOST_QUOTED = 160


def crash_cause(model: Exported, graph: Path, error: ToolError, is_export: bool, workspace: Workspace) -> Cause:
    """What tracing froze, if that is why. Otherwise the node and the line at which the graph stops."""
    samples, index, interface = model.samples, None, model.record.interface
    if is_export and model.record.probed.causes:
        return model.record.probed.causes[0]
    try:  # with no optimisation, which would rename the nodes
        with open_onnx(graph, interface, workspace) as session:
            for index in samples.gated():
                session.run(samples.stored[index])
        index = None
    except ToolError as own:
        error = own
    said = f"The {'exported' if is_export else 'simplified'} graph does not run"
    if index is not None:
        size = describe_size(samples.size_of(samples.stored[index]))
        said = said.replace("does not run", f"fails on {samples.labels[index]}{f' at {size}' if size else ''}")
    if index is not None and is_export and model.record.form != "onnx":
        with open_torch(model.job, interface.inputs, workspace) as torch:
            if cause := find_frozen(torch.remote, model.example, samples.stored[index], "that sample"):
                return cause.model_copy(update={"message": f"{said}. {cause.message}"})
    node, line = next(iter(_NODE.findall(error.reason)), None), None
    with suppress(ParitygateError):
        line = node and source_line(model, node, workspace)
    where = f" It stops at node {node}{f' ({line})' if line else ''}." if node else ""
    reason = re.split(r"Status Message: | was false\. ", error.reason)[-1][:_MOST_QUOTED]
    message = f'{said}.{where} ONNX Runtime says "{reason}"; the log is {workspace.log}.'
    return Cause(kind="operator", message=message, fix=untried_fixes(model), node=node, module=module_of(node))
