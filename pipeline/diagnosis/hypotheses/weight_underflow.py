"""Weights below fp16's smallest normal number were set to zero, as pnnx's own `fp16=1` does."""

from collections.abc import Iterator

import numpy as np

from paritygate.pipeline._support.arrays import FP16_SMALLEST_NORMAL, rms
from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.pipeline.passes.node_names import WEIGHTED, module_of
from paritygate.schemas.verdict import Cause

NOTICEABLE = 0.005  # of a weight tensor's size


def test(case: Case) -> Iterator[Finding]:
    lab = case.lab
    if not lab or not lab.graph:
        return
    from paritygate.pipeline.passes.graphs import Edit, constant, load_graph, nodes, save_graph

    model, lost = load_graph(lab.graph), {}
    for node in nodes(model, *WEIGHTED):
        if (weights := constant(node.inputs[1])) is not None and weights.dtype == np.float32:
            flushed = np.where(np.abs(weights) < FP16_SMALLEST_NORMAL, np.float32(0), weights)
            lost[str(node.name)] = rms(weights - flushed) / (rms(weights) or 1)
            node.replace_input_with(1, Edit(node).weight(flushed))
    if max(lost.values(), default=0) < NOTICEABLE:
        return
    save_graph(model, path := lab.workspace.scratch / "flushed.onnx")
    with lab.open_graph(path) as session:
        evidence = case.weigh(case.run(session), case.got)
    if evidence:
        worst = max(lost, key=lost.__getitem__)
        message = (
            f"Weights below 6.1e-5 are zero, {lost[worst]:.0%} of {worst}'s size. That reproduces it ({evidence})."
        )
        fix = "Convert in fp32 and round the weights afterwards, as paritygate's own fp16 targets do."
        cause = Cause(
            kind="weight_underflow", message=message, fix=fix, layer=worst, node=worst, module=module_of(worst)
        )
        yield Finding(cause, evidence.after, at_first_wrong_layer=True)
