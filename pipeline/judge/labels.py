"""Reading a model's labels once, for all of its gates."""

from collections.abc import Mapping

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.files import write_json
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.user_code.watching import Reads
from paritygate.pipeline.data.labels.read import read_labels
from paritygate.pipeline.evaluate.scoring.scorers import make_scorer
from paritygate.pipeline.evaluate.scoring.user_metric import UserMetric
from paritygate.pipeline.gate.reference import first_refusal
from paritygate.pipeline.model.exported import Exported, Graph
from paritygate.schemas.jobs import GateJob


def store_labels(
    job: GateJob, model: Exported, exported: Graph, workspace: Workspace, given: Mapping[str, Array] | None = None
) -> Reads | None:
    """Writes the job's labels and class names into the graph's `gate` folder. Returns what the user's metrics read."""
    if not job.labels:
        return None
    labels, references = read_labels(job.labels.outputs, model.samples.index, given), model.references(job.kinds)
    reads = None
    if not first_refusal(references):  # which the gate reports
        scorer = make_scorer(references, model.samples.index, labels, job.labels, workspace)
        labels.class_names = {name: list(names) for name, names in references[0].names.items()}
        for own in (measure for measure in scorer.measures if isinstance(measure, UserMetric)):
            scorer.reference_marks(own, scorer.units_for(own, model.samples.gated()))
            reads = reads.joined(own.reads) if reads and own.reads else own.reads
    write_json(exported.labels_file, labels)
    return reads
