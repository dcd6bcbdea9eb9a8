from collections.abc import Sequence

import numpy as np

from paritygate.pipeline.arrays import Array
from paritygate.pipeline.gate.decisions.base import Decision, Tally
from paritygate.pipeline.gate.decisions.classes import Classes, Mask, Steps
from paritygate.pipeline.gate.decisions.detections import Detections
from paritygate.pipeline.gate.decisions.embedding import Embedding
from paritygate.pipeline.gate.decisions.labels import Labels
from paritygate.pipeline.gate.profile import Profile
from paritygate.schemas.params import Output

KINDS: dict[str, type[Decision]] = {
    "tensor": Decision,
    "classes": Classes,
    "labels": Labels,
    "embedding": Embedding,
    "mask": Mask,
    "sequence": Steps,
    "detections": Detections,
}


class Equality(Decision):
    """An integer or boolean output is a set of decisions already."""

    def tally(self, reference: Sequence[Array], candidate: Sequence[Array], margin: float) -> Tally:
        tally = Tally()
        for expected, got in zip(reference, candidate, strict=True):
            tally.add((expected != 0) | (got != 0), expected != got, np.zeros(expected.shape, bool))
        return tally


def decision_for(name: str, settings: Output, profile: Profile) -> Decision:
    return (Equality if profile.discrete else KINDS[settings.kind])(name, settings, profile)
