"""Check the settings, and write one job per stage."""

import shutil

from paritygate.pipeline._support.files import fresh_folder, write_json
from paritygate.pipeline._support.process.workspace import stated_threads
from paritygate.pipeline.model.exporters.warming import warm_torch
from paritygate.pipeline.project import layout
from paritygate.pipeline.project.replace import recover_release
from paritygate.pipeline.project.settings.load import load_params
from paritygate.pipeline.project.settings.plan import Planner
from paritygate.pipeline.project.sources.freshness import Tokens, recorded_sources
from paritygate.pipeline.project.workspaces import clear_abandoned_scratch
from paritygate.schemas.jobs import ExportJob, source_of
from paritygate.schemas.records import Sources
from paritygate.stages._warm import warm_stage_process


def run() -> None:
    stated_threads()  # a wrong value stops the run here, before any work
    planner = Planner(load_params())
    jobs, tokens = planner.all_jobs(), Tokens(planner.facts)
    due = []
    for source in filter(None, map(source_of, jobs.values())):
        source.token = tokens.for_job(source)
        if isinstance(source, ExportJob) and source.token != (recorded_sources(source) or Sources()).token:
            due.append(source)
    if due:  # these import while DVC hashes the inputs
        warm_stage_process().prepare()
        warm_torch(due[0])
    fresh_folder(layout.PLAN)
    for path, job in jobs.items():
        write_json(path, job)
    write_json(layout.TOOLS, planner.params.tools)
    planner.facts.save()
    clear_abandoned_scratch()
    for recording in layout.RECORDINGS.glob("*.bin"):
        if recording.stem.partition(".parts.")[0] not in planner.params.targets:
            recording.unlink()
    for model, targets in planner.targets.items():
        recover_release(layout.ModelPaths(model).release)
        folder = layout.ModelPaths(model).targets
        folder.mkdir(parents=True, exist_ok=True)
        for removed in (entry for entry in folder.iterdir() if entry.is_dir() and entry.name not in targets):
            shutil.rmtree(removed)
