"""Converting a graph with a known fault for real, and diagnosing the result as `audit` does."""

import contextlib
from functools import partial

from paritygate.pipeline.backends.base import usual_arithmetic
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.convert.target import rebuild
from paritygate.pipeline.evaluate.network import Network
from paritygate.pipeline.judge.gate import Gate
from paritygate.pipeline.project.settings.load import load_params
from paritygate.pipeline.project.stored import stored_graphs
from paritygate.pipeline.project.workspaces import stage_workspace
from paritygate.pipeline.settings.jobs import gate_job
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.records import Conversion, Labels
from tests import faults


def diagnosed(project, fault, backend, precision):
    """The diagnosis is not told that a float build exists, so an int8 fault must be found under int8's noise."""
    with contextlib.chdir(project.folder), contextlib.ExitStack() as stack:
        workspace, params = stack.enter_context(stage_workspace("injection")), load_params()
        name = next(iter(params.models))
        graphs, gate = stored_graphs(name), gate_job(params, name, precision)
        model, graph = graphs.model, graphs.simplified.onnx
        if backend == "onnx":
            faulty = faults.edited(graph, workspace.scratch / "faulty.onnx", fault)
            reopen = partial(open_onnx, faulty, model.record.interface, workspace)
        else:
            stack.enter_context(faults.miscompile(fault))
            job = {"model": name, "tools": {}, "target": "t", "backend": backend, "precision": precision, "app": {}}
            job |= {"arithmetic": usual_arithmetic(precision), "skip_repairs": ["cut_decoding"]}
            job |= {"platform": "rk3588", "size": None, "route": "simplified", "options": {}, "quantize": {}}
            done = Conversion.model_construct(route="simplified", repairs=[], options={}, quantization=None)
            reopen = partial(rebuild, ConvertJob.model_validate(job), graphs, done, precision, workspace)
        judge = Gate(backend, precision, gate, model, Labels(), workspace)
        with reopen() as session:
            network = Network(lambda: contextlib.nullcontext(session))
            judge.explain(judge.evaluate(network, model.samples.gated()), graph)
    return judge.finish()
