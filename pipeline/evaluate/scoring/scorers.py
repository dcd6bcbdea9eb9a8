"""From a model's outputs and labels to what scores its runs."""

from collections.abc import Sequence

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.data.decode import height_and_width
from paritygate.pipeline.data.ports import sized
from paritygate.pipeline.evaluate.scoring.user_metric import UserMetric
from paritygate.pipeline.gate.metrics import TASKS
from paritygate.pipeline.gate.metrics.base import Measure, Unit
from paritygate.pipeline.gate.metrics.scoring import Scorer
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.runtime.images import place_of
from paritygate.schemas.decoders import Decoder
from paritygate.schemas.jobs import LabelsJob
from paritygate.schemas.records import Labels, Member, SampleIndex, Truth


def make_scorer(
    references: Sequence[Reference],
    index: SampleIndex,
    labels: Labels,
    job: LabelsJob | None,
    workspace: Workspace | None,
) -> Scorer:
    """A scorer for every output that has a metric. It also gives the references their classes' names.

    Only a function of the user's needs the `job` and the `workspace`.
    """
    measures: list[Measure] = []
    decoders: dict[str, Decoder] = {}
    for reference in references:
        scored: set[str] = set()  # boxes and scores in two outputs have one metric
        outputs = [name for name in reference.profiles if name in reference.kinds]
        for name in sorted(
            outputs, key=lambda name: not (reference.kinds[name].labels or reference.kinds[name].metric)
        ):
            settings, truth = reference.kinds[name], labels.outputs.get(name, Truth())
            task = TASKS[settings.kind](name, reference, truth) if settings.kind in TASKS else None
            if names := task.names if task else truth.names:
                reference.names |= dict.fromkeys(task.read if task else [name], names)
            if task and task.decoder and name not in scored:
                decoders.setdefault(name, task.decoder)
            if settings.metric and job and workspace:
                measures.append(UserMetric(name, reference, task, job, workspace))
            elif task and task.no_metric and settings.labels:
                raise UserError(f'Output "{name}" {task.no_metric}, so `labels` cannot score it. Give it a `metric`.')
            elif task and not task.no_metric and name not in scored:
                measures.append(task)
            scored.update(task.read if task else ())
    return Scorer(measures, units_of(index), decoders)


def units_of(index: SampleIndex) -> dict[int, list[Unit]]:
    """The user's samples within each gated batch, with each photo's place in the first input that is an image."""
    port = next(iter(sorted((one for one in index.inputs if one.layout), key=lambda one: not one.pixels)), None)
    units = {}
    for at, entry in enumerate(index.entries):
        members = entry.members or [Member(label=entry.label)]
        lengths = index.sizes[entry.size] or next(iter(index.own_sizes), {})
        size = height_and_width(port, sized(port.shape, lengths))[::-1] if port else None

        def frame(member: Member, size: tuple[int, int] | None = size) -> tuple[float, ...]:
            if not (port and port.pixels and size and member.photo):
                return 0, 0, 1, 1
            return place_of(member.photo, size, port.pixels.resize.model_dump())

        units[at] = [Unit(at, one.label, row, len(members), size, frame(one)) for row, one in enumerate(members)]
    return units
