"""Finding what would stop a run, from the samples and the reference alone. Nothing is exported or converted."""

from paritygate.pipeline._support.arrays import select
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.files import fresh_folder, write_json
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.convert.target import require_convertible
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.gate.reference import first_refusal
from paritygate.pipeline.model.exported import RECORD, Exported
from paritygate.pipeline.model.parts.recording import record_join
from paritygate.pipeline.model.reference import open_source, record_reference
from paritygate.pipeline.settings.jobs import ModelJobs
from paritygate.schemas.records import ExportRecord

FEW = 8  # samples of each size


def dry_run(jobs: ModelJobs, samples: Samples, workspace: Workspace) -> None:
    """Raises UserError if the reference fails on a few samples, does not repeat, or could not show a fault."""
    gated, everything = samples.gated(), list(range(len(samples.stored)))
    sizes = (
        [sum(one.size for one in samples.stored[index].values()) for index in everything]
        if samples.index.own_sizes
        else [0]
    )
    few = sorted({*samples.few(gated, FEW), sizes.index(max(sizes)), sizes.index(min(sizes))})
    if _problem(jobs, samples, few, workspace) and (problem := _problem(jobs, samples, everything, workspace)):
        raise UserError(f"models.{jobs.export.model}: {problem}")


def _problem(jobs: ModelJobs, samples: Samples, indices: list[int], workspace: Workspace) -> str | None:
    folder = fresh_folder(workspace.scratch / "rehearsal")
    index = samples.index.model_copy(update={"entries": list(select(samples.index.entries, indices))})
    model = Exported(jobs.export, Samples.write(folder / "samples", select(samples.stored, indices), index), folder)
    if jobs.export.parts:
        record = record_join(model, workspace)[0]
        for job in jobs.convert.values():
            require_convertible(job, model)
    else:
        with open_source(jobs.export, model.given, folder, workspace) as session:
            interface, unrepeatable = record_reference(session, model)
        record = ExportRecord(form="", interface=interface, unrepeatable=unrepeatable)
    if record.unrepeatable:
        raise UserError(
            f"models.{jobs.export.model}: the reference does not repeat: {record.unrepeatable}. If it draws noise, "
            "set `noise_inputs: true`. Otherwise see that no Dropout or BatchNorm is in train mode."
        )
    write_json(folder / RECORD, record)
    return first_refusal(model.references(jobs.gate_export.kinds))
