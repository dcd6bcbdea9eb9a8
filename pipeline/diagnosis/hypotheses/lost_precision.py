"""The conversion is right, and the lower precision loses too much."""

from collections.abc import Iterator

from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.pipeline.diagnosis.layers.matching import ALIKE
from paritygate.pipeline.diagnosis.wording import keep_in_float
from paritygate.schemas.verdict import Cause

LAYERS_NAMED = 3
ROUNDING_AT_MOST = 0.1  # of a layer's output; an fp16 layer that is further off is wrong, not rounded


def test(case: Case) -> Iterator[Finding]:
    wrong = case.layers.first_wrong
    broken = wrong and case.precision == "fp16" and wrong.figures.own_error > ROUNDING_AT_MOST
    fed_wrongly = wrong and wrong.figures is case.layers.figures[0] and wrong.figures.own_error > ALIKE
    if not fed_wrongly and case.lab and case.lab.float_error is not None and not broken:
        yield loss(case, f"The same conversion passes in float, with error {case.lab.float_error:.2g}.")


def loss(case: Case, evidence: str) -> Finding:
    """The finding `quantization`, with the layers that lose most. `evidence` is a sentence for its message."""
    ranked = sorted(case.layers.figures, key=lambda layer: -layer.own_error)[:LAYERS_NAMED]
    losses = ", ".join(f"{layer.node or layer.layer} ({layer.own_error:.2g})" for layer in ranked)
    message = f"Too much is lost in {case.precision}. {evidence}" + f" These layers lose most: {losses}." * bool(losses)
    if case.precision == "int8":
        fix = f"{keep_in_float(case)}."
    elif case.lab and not case.lab.has_higher_precision:
        fix = "This runtime has nothing above fp16. Rescale those layers in the model, or use ncnn or MNN in fp32."
    else:
        fix = "Use a higher precision, or rescale those layers."
    place = ranked[0].model_dump(include={"layer", "node", "module"}) if ranked else {}
    return Finding(Cause(kind="quantization", message=message, fix=fix, **place))
