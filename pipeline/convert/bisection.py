"""Finding the node that a converter refuses, crashes on, hangs on or gets wrong, and its place in the model."""

import bisect
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from paritygate.pipeline._support.arrays import relative_error, select
from paritygate.pipeline._support.errors import ParitygateError, ToolError, Unavailable
from paritygate.pipeline._support.files import fresh_folder
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import working
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.base import UnsupportedOperators
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.convert.export import source_line
from paritygate.pipeline.convert.sources import open_build, prepare_source
from paritygate.pipeline.model.exported import Graphs
from paritygate.pipeline.passes.node_names import before_repairs, module_of
from paritygate.pipeline.passes.registry import REPAIRS
from paritygate.schemas.jobs import ConvertJob

SAMPLES = 3
_WRONG_ABOVE = {"fp32": 2e-3, "fp16": 0.05}  # of a tensor's size


@dataclass(frozen=True)
class FailingNode:
    """A node of the route's graph. `reads` names its inputs that other nodes compute."""

    node: str
    operator: str
    reads: tuple[str, ...]

    def describe(self, graphs: Graphs, workspace: Workspace) -> str:
        """The operator, with its node, its module and the line of the user's code, as far as they are known."""
        module, line = module_of(self.node), None
        with suppress(ParitygateError):  # a cluster's worker may not have the model's code
            line = source_line(graphs.model, self.node, workspace)
        places = [f"node {self.node}", *([f"module {module}"] if module else []), *([line] if line else [])]
        return f"{self.operator} ({'; '.join(places)})"


class Bisection:
    """Builds ever shorter or longer beginnings of one route's graph, until it has the first node that fails."""

    def __init__(self, job: ConvertJob, graphs: Graphs, route: str, workspace: Workspace) -> None:
        self._route = "onnx" if route == "torchscript" else route
        self._job, self._graphs, self._workspace, self._backend = job, graphs, workspace, backend_named(job.backend)

    @cached_property
    def _nodes(self) -> list[FailingNode]:
        """Those that the inputs reach, and that come before any cut."""
        from paritygate.pipeline.passes.graphs import computed_from_inputs, load_graph

        model, nodes = load_graph(self._graphs.of_route(self._route).onnx), []
        computed, behind = computed_from_inputs(model), set(self._job.cut)
        for node in model.graph:
            reads = tuple(str(one.name) for one in node.inputs if one and one in computed and one.producer())
            if behind.intersection(reads):
                behind.update(str(one.name) for one in node.outputs)
            elif any(one in computed for one in node.outputs):
                nodes.append(FailingNode(str(node.name), node.op_type, reads))
        return nodes

    def named_by(self, error: ToolError | None) -> list[FailingNode]:
        """The nodes that a converter's refusal names. It may spell an operator its own way, as in `torch.cumsum`."""
        if not isinstance(error, UnsupportedOperators):
            return []
        if error.nodes:
            return [one for one in self._nodes if one.node in {*error.nodes, *map(before_repairs, error.nodes)}]
        plain = {re.split(r"[.:]", operator)[-1].replace("_", "").lower() for operator in error.operators}
        return [one for one in self._nodes if one.operator.lower() in plain]

    def find(self, error: ToolError | None = None) -> FailingNode | None:
        """The first node at fault. With no `error`, a build that gives wrong values has failed too."""
        if named := self.named_by(error):
            return named[0]
        if not self._nodes:
            return None
        with working("Looking for the node at fault"):
            places = range(len(self._nodes) - 1)  # the whole graph is known to fail
            return self._nodes[bisect.bisect(places, False, key=lambda at: self._fails(at, error is None))]

    def _fails(self, place: int, by_values: bool) -> bool:
        job, backend, samples, last = self._job, self._backend, self._graphs.model.samples, self._nodes[place].node
        workspace, precision = self._workspace.inside(f"beginning-{place}"), backend.float_precision
        inputs = select(samples.stored, samples.few(samples.gated(job.size), SAMPLES))
        try:
            source = prepare_source(self._graphs, job, self._route, job.skip_repairs, workspace, up_to=last)[0]
            build = backend.build(source, job, precision, folder := fresh_folder(workspace.scratch / "float"))
            with open_build(backend, build, folder, precision, workspace) as session:
                got = [session.run(sample) for sample in inputs]
            if not by_values:
                return False
            plain = prepare_source(self._graphs, job, self._route, REPAIRS, workspace.inside("plain"), up_to=last)[0]
            with open_onnx(plain.file, plain.interface, workspace) as session:
                pairs = [
                    (one, ours[name])
                    for sample, ours in zip(inputs, got, strict=True)
                    for name, one in session.run(sample).items()
                ]
        except Unavailable:
            raise
        except ToolError:
            return True
        finally:
            shutil.rmtree(workspace.scratch)
        return any(relative_error(right, ours) > _WRONG_ABOVE[precision] for right, ours in pairs)
