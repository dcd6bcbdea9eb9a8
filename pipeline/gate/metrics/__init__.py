"""The metric that users sign each kind of output off on."""

from paritygate.pipeline.gate.metrics.base import Task
from paritygate.pipeline.gate.metrics.classes import F1, TopClass
from paritygate.pipeline.gate.metrics.detections import AveragePrecision
from paritygate.pipeline.gate.metrics.masks import Overlap
from paritygate.pipeline.gate.metrics.ranking import RankCorrelation
from paritygate.pipeline.gate.metrics.retrieval import Recall
from paritygate.pipeline.gate.metrics.texts import ErrorRates

TASKS: dict[str, type[Task]] = {
    "classes": TopClass,
    "labels": F1,
    "detections": AveragePrecision,
    "mask": Overlap,
    "sequence": ErrorRates,
    "embedding": Recall,
    "ranking": RankCorrelation,
}
