"""Opening what earlier stages have left under artifacts/."""

from paritygate.pipeline._support.errors import GateError
from paritygate.pipeline._support.files import SchemaT, read_json
from paritygate.pipeline.convert.converted import Converted
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.model.exported import Exported, Graph, Graphs
from paritygate.pipeline.project.layout import RECORDINGS, ModelPaths, Step, job_file
from paritygate.pipeline.settings.jobs import ModelJobs
from paritygate.schemas import jobs
from paritygate.schemas.verdict import Verdict

RERUN = "Run `dvc repro`."


def read_job(stage: str, key: str, schema: type[SchemaT]) -> SchemaT:
    return read_json(job_file(stage, key), schema, RERUN)


def read_verdict(step: Step) -> Verdict:
    return read_json(step.verdict, Verdict, RERUN)


def stored_jobs(model: str) -> ModelJobs:
    """All of a model's jobs, as `plan` wrote them."""
    release = read_job("release", model, jobs.ReleaseJob)
    return ModelJobs(
        calibrate=read_job("calibrate", model, jobs.CalibrateJob),
        export=read_job("export", model, jobs.ExportJob),
        gate_export=read_job("gate_export", model, jobs.GateJob),
        simplify=read_job("simplify", model, jobs.Job),
        gate_simplify=read_job("gate_simplify", model, jobs.GateJob),
        convert={name: read_job("convert", name, jobs.ConvertJob) for name in release.targets},
        gate_target={name: read_job("gate_target", name, jobs.TargetGateJob) for name in release.targets},
        release=release,
    )


def stored_samples(model: str) -> Samples:
    if not (step := ModelPaths(model).calibrate).receipt.exists():
        raise GateError(f"{step.folder} is not finished. {RERUN}")
    return Samples(step.output)


def stored_export(model: str) -> Exported:
    return Exported(read_job("export", model, jobs.ExportJob), stored_samples(model), ModelPaths(model).export.output)


def stored_graphs(model: str) -> Graphs:
    paths = ModelPaths(model)
    return Graphs(stored_export(model), *(Graph(step.output, step.gate) for step in (paths.export, paths.simplify)))


def stored_target(target: str) -> Converted:
    job = read_job("convert", target, jobs.ConvertJob)
    return Converted(job, ModelPaths(job.model).target(target).output, RECORDINGS / f"{target}.bin")


def planned_backends(model: str) -> list[str]:
    """The backends of the model's targets. Empty on a cluster's worker, which gets only the jobs that it needs."""
    if not job_file("release", model).exists():
        return []
    return [target["backend"] for target in read_job("release", model, jobs.ReleaseJob).targets.values()]
