"""The decisions that an application takes from each kind of output."""

from paritygate.pipeline.gate.decisions.base import Decision
from paritygate.pipeline.gate.decisions.classes import Classes, Mask
from paritygate.pipeline.gate.decisions.detections import Detections
from paritygate.pipeline.gate.decisions.embedding import Embedding
from paritygate.pipeline.gate.decisions.equality import Equality
from paritygate.pipeline.gate.decisions.labels import Labels
from paritygate.pipeline.gate.decisions.lines import Lines
from paritygate.pipeline.gate.decisions.text import Text
from paritygate.pipeline.gate.subject import Subject

__all__ = ["Decision", "decision_for"]

KINDS: dict[str, type[Decision]] = {
    "classes": Classes,
    "labels": Labels,
    "embedding": Embedding,
    "mask": Mask,
    "sequence": Lines,
    "detections": Detections,
}


def decision_for(subject: Subject) -> Decision | None:
    """None for a plain tensor, which has no decisions."""
    if subject.discrete:
        return Text(subject) if subject.is_text else Equality(subject)
    if subject.settings.kind not in KINDS:
        return None
    decision = KINDS[subject.settings.kind](subject)
    return Labels(subject) if isinstance(decision, Classes) and decision.is_yes_or_no else decision
