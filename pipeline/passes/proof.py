"""Applying graph passes, and checking on the user's samples that the outputs stay the same."""

import traceback
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import onnx_ir as ir

from paritygate.pipeline._support.arrays import Arrays, write_samples
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.runs import judge_run
from paritygate.pipeline.passes.base import GraphPass, apply_noting
from paritygate.pipeline.passes.running import GraphRunner
from paritygate.schemas.records import RepairRequest

_LIMITS = "float_build"  # a rewritten operator rounds differently, and a deep model can amplify that


class Proof:
    """Holds a graph's own outputs for some samples, and judges repaired graphs against them as the gate would.

    `finish` computes the tail of a graph that was cut. Only after it are the outputs' kinds known, and rows in order.
    """

    def __init__(
        self, given: ir.Model, request: RepairRequest, threads: int, finish: Callable[[Arrays], Arrays] = dict
    ) -> None:
        self._finish = finish
        self._samples, self._indices, self._threads = Samples(request.samples), request.indices, threads
        self._scratch, entries = request.destination.parent, self._samples.index.entries
        outputs, labels = self._run(given, "given.bin"), [entries[index].label for index in self._indices]
        by_size, kinds = defaultdict(list), {name: one for name, one in request.kinds.items() if name in outputs[0]}
        for place, index in enumerate(self._indices):
            by_size[entries[index].size].append(place)
        names = list(map(self._samples.size_name, self._samples.index.sizes))
        self._references = [Reference(outputs, places, labels, kinds, names[size]) for size, places in by_size.items()]

    def change_in(self, repaired: ir.Model) -> str | None:
        """A sentence that says how the repaired graph's outputs differ from the original's, or None if they agree."""
        try:
            outputs = self._run(repaired, "repaired.bin")
        except Exception as error:  # ONNX Runtime has a class for each of its codes
            traceback.print_exc()
            return f"ONNX Runtime cannot run its graph ({str(error).splitlines()[0][-200:]})"
        run = judge_run(self._references, outputs, range(len(outputs)), merged_limits(_LIMITS))
        if run.problems:
            return run.problems[0]
        for output in run.outputs:
            if not all(check.passed for check in output.checks):
                worst = output.worst_samples[0]
                return f'output "{output.name}" is off by {worst.error:.2g} on {worst.label}'
        return None

    def _run(self, model: ir.Model, name: str) -> Sequence[Arrays]:
        runner = GraphRunner(model, self._threads)
        return write_samples(
            self._scratch / name, (self._finish(runner.run(self._samples.tensors(index))) for index in self._indices)
        )


def repair(
    load: Callable[[], ir.Model], passes: Mapping[str, GraphPass], prove: Callable[[ir.Model], Proof] | None
) -> tuple[ir.Model, list[str], dict[str, str]]:
    """Returns the repaired model, the passes that were applied, and by name why any others were left out.

    `load` gives a new copy of the graph. The passes are proved together, and one by one only if that fails.
    """

    def repaired(names: Sequence[str]) -> tuple[ir.Model, list[str], dict[str, str]]:
        model, applied = load(), []
        for name in names:
            try:
                applied += [name] if apply_noting(name, passes[name], model) else []
            except Exception as error:  # a graph that its writer did not foresee; the converter may take it as it is
                traceback.print_exc()
                model, applied, broken = repaired([other for other in names if other != name])
                return model, applied, broken | {name: f"it failed on this graph ({type(error).__name__})"}
        return model, applied, {}

    model, applied, left_out = repaired(list(passes))
    if not applied or not prove or not (proof := prove(load())).change_in(model):
        return model, applied, left_out
    kept: list[str] = []
    for name in passes:
        model, applied, _ = repaired([*kept, name])
        if name in applied and (change := proof.change_in(model)):
            left_out[name] = change
        elif name in applied:
            kept.append(name)
    return *repaired(kept)[:2], left_out
