"""The lengths of packed sequences are lost: by the exporter in `pad_packed_sequence`, or by a runtime's layer."""

from collections.abc import Iterator

import numpy as np

from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.pipeline.diagnosis.lab import Lab
from paritygate.schemas.verdict import Cause


def test(case: Case) -> Iterator[Finding]:
    from paritygate.pipeline.passes.graphs import load_graph, nodes, save_graph

    if not (lab := case.lab) or not (graph := lab.graph or lab.candidate_graph):
        return
    model = load_graph(graph)
    if not (packed := [node for node in nodes(model, "LSTM", "GRU", "RNN") if any(node.inputs[4:5])]):
        return
    if not lab.graph:
        yield from _not_trimmed(case, lab)
        return
    for node in packed:
        node.replace_input_with(4, None)
    save_graph(model, path := lab.workspace.scratch / "without_lengths.onnx")
    with lab.open_graph(path) as session:
        evidence = case.weigh(case.run(session), case.got)
    if evidence:
        message = (
            f"The runtime's {packed[0].op_type} does not heed the lengths of packed sequences: "
            f"running it over the padding too reproduces it ({evidence})."
        )
        fix = (
            "Take sequence_lengths out of skip_repairs if it is there. Or feed one sequence at a time, with no padding."
        )
        yield Finding(Cause(kind="packed_lengths", message=message, fix=fix, node=packed[0].name))


def _not_trimmed(case: Case, lab: Lab) -> Iterator[Finding]:
    if not lab.torch:
        return
    line, outputs = lab.torch.remote.run_at_full_length(case.inputs[0])
    pairs = [(one, case.given[case.positions[0]][name]) for name, one in outputs.items()]
    if line and all(one.shape == got.shape and np.allclose(one, got, 1e-3, 1e-4) for one, got in pairs):
        message = (
            f"pad_packed_sequence ({line}) cuts its result to the longest sequence or to `total_length`, "
            "but the exported graph keeps all the steps of the input: PyTorch does as the graph does with that length."
        )
        fix = "Pass the padded input's length as `total_length`, and mask the padding in any pooling that follows."
        yield Finding(Cause(kind="packed_lengths", message=message, fix=fix))
