from paritygate.pipeline.gate.decisions.base import Decision
from paritygate.pipeline.gate.decisions.classes import Classes, Mask, Steps
from paritygate.pipeline.gate.decisions.detections import Detections
from paritygate.pipeline.gate.decisions.embedding import Embedding
from paritygate.pipeline.gate.decisions.equality import Equality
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


def decision_for(name: str, settings: Output, profile: Profile) -> Decision:
    return (Equality if profile.discrete else KINDS[settings.kind])(name, settings, profile)
