"""Converting a graph with a known fault for real, and diagnosing the result as `audit` does."""

import contextlib
from functools import partial
from types import SimpleNamespace

from paritygate.pipeline.backends.onnx import open_onnx
from paritygate.pipeline.convert.run import Converter
from paritygate.pipeline.exported import Exported
from paritygate.pipeline.gating.trial import Trial
from paritygate.pipeline.process.workspace import stage_workspace
from paritygate.pipeline.settings.load import load_params
from paritygate.pipeline.settings.plan import Planner
from paritygate.schemas.jobs import ConvertJob
from tests import faults


def diagnosed(project, fault, backend, precision):
    """The diagnosis is not told that a float build exists, so an int8 fault must be found under int8's noise."""
    with contextlib.chdir(project.folder), contextlib.ExitStack() as stack:
        workspace, planner = stack.enter_context(stage_workspace("injection")), Planner(load_params())
        name = next(iter(planner.params.models))
        model = Exported(name)
        graph = model.paths.simplify.onnx
        if backend == "onnx":
            faulty = faults.edited(graph, workspace.scratch / "faulty.onnx", fault)
            reopen = partial(open_onnx, faulty, model.record.interface, workspace)
        else:
            stack.enter_context(faults.miscompile(fault))
            job = {"model": name, "tools": {}, "target": "t", "backend": backend, "precision": precision, "app": {}}
            job |= {"platform": "rk3588", "size": None, "route": "simplified", "options": {}, "quantize": {}}
            done = SimpleNamespace(route="simplified", options={})
            reopen = partial(Converter(ConvertJob.model_validate(job), workspace).rebuild, done, precision)
        trial = Trial(
            backend, precision, model, model.samples.references(model.reference, planner.kinds(name)), workspace
        )
        results = workspace.scratch / "results.bin"
        with trial.run("model", reopen, model.samples.gated(), planner.limits(name, precision), results) as session:
            trial.passes[0].reopen = lambda: session
            verdict = trial.verdict()
            trial.explain(verdict, graph)
    return verdict
