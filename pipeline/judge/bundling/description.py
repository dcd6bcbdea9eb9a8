"""A target's model.json: its ports, what it accepts, and how its outputs become answers."""

from paritygate.pipeline.bundle.class_names import public_class_names
from paritygate.pipeline.convert.converted import Converted
from paritygate.pipeline.judge.bundling.pictures import find_pictures
from paritygate.pipeline.judge.gate import Gate
from paritygate.schemas.bundle import Bundle
from paritygate.schemas.decoders import Decoder, Scoring
from paritygate.schemas.jobs import TargetGateJob


def describe_bundle(gate: Gate, job: TargetGateJob, converted: Converted) -> Bundle:
    """For one network that has passed its gate. It has no vectors yet."""
    built, interface = converted.job, converted.record.interface
    return Bundle(
        model=built.model.partition(".parts.")[0],
        backend=built.backend,
        precision=built.precision,
        runtime=converted.runtime,
        files=list(converted.backend.files),
        inputs=interface.inputs,
        outputs=interface.outputs,
        tail=interface.tail,
        names=public_class_names(gate.labels.class_names, job.kinds, job.test_vectors),
        decoders=_decoders(gate),
        state=gate.model.job.state,
        sizes=gate.model.samples.sizes(built.size),
        accepts=gate.verdict.accepts,
        vectors=[],
    )


def _decoders(gate: Gate) -> dict[str, Decoder]:
    """Those with which the metrics have read the outputs, and one for each output that is a picture."""
    reference, model = gate.references[0], gate.model
    recipe = next((port.pixels for port in model.samples.index.inputs if port.pixels), None)
    found: dict[str, Decoder] = {**find_pictures(reference, recipe), **gate.scorer.decoders}
    first = next(iter(model.samples.stored[reference.indices[0]].values()))
    for name, decoder in found.items():
        if isinstance(decoder, Scoring) and decoder.kind in ("classes", "labels") and decoder.values != "numbers":
            scores = reference.profiles[name].mean
            many = scores.size > scores.shape[decoder.axis] * (len(first) if first.ndim > 1 else 1)
            found[name] = decoder.model_copy(update={"many": many})
    return {name: found[name] for name in reference.profiles if name in found and name not in model.job.state.values()}
