"""Check the settings, and write one job per stage."""

import shutil

from paritygate.pipeline import layout
from paritygate.pipeline.files import fresh_folder, write_json
from paritygate.pipeline.process.workspace import clear_abandoned_scratch, stated_threads
from paritygate.pipeline.release.replace import recover_release
from paritygate.pipeline.settings.load import load_params
from paritygate.pipeline.settings.plan import Planner
from paritygate.pipeline.sources.freshness import Tokens
from paritygate.schemas.jobs import SourceJob


def run() -> None:
    stated_threads()  # a wrong value stops the run here, before any work
    planner = Planner(load_params())
    jobs, tokens = planner.all_jobs(), Tokens(planner.facts)
    for job in jobs.values():
        if isinstance(job, SourceJob):
            job.token = tokens.for_job(job)
    fresh_folder(layout.PLAN)
    for path, job in jobs.items():
        write_json(path, job)
    write_json(layout.TOOLS, planner.params.tools)
    planner.facts.save()
    clear_abandoned_scratch()
    for model, targets in planner.targets.items():
        recover_release(layout.ModelPaths(model).release)
        folder = layout.ModelPaths(model).targets
        folder.mkdir(parents=True, exist_ok=True)
        for removed in (entry for entry in folder.iterdir() if entry.is_dir() and entry.name not in targets):
            shutil.rmtree(removed)
