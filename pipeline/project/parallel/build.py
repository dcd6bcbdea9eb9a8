"""`paritygate build`: every stage of the project, here or on a cluster."""

import os

from paritygate.pipeline._support.process.warm import keep_warm
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.model.exporters.warming import warm_torch
from paritygate.pipeline.project.layout import ModelPaths
from paritygate.pipeline.project.parallel.cluster import DaskExecutor
from paritygate.pipeline.project.parallel.executor import LocalExecutor, default_slots
from paritygate.pipeline.project.parallel.run import build, raise_for
from paritygate.pipeline.project.settings.load import load_params
from paritygate.pipeline.project.settings.plan import Planner
from paritygate.pipeline.settings.jobs import model_jobs


def build_project(slots: int | None, cluster: str | None) -> None:
    """Runs up to `slots` stages at once, on the Dask scheduler `cluster` if one is given. A failure is raised last."""
    params = Planner(load_params()).params
    executor = DaskExecutor(cluster, slots) if cluster else LocalExecutor(slots or default_slots())
    new = next((name for name in params.models if not ModelPaths(name).export.receipt.exists()), None)
    if new and not cluster:  # torch is then sure to be needed, and imports while DVC starts
        keep_warm(os.getpid())
        warm_torch(model_jobs(params, new).export)
    slow = [f"convert@{name}" for name, one in params.targets.items() if backend_named(one.backend).conversion_cost > 1]
    failures = build(executor, first=slow)
    if failures and "plan" not in failures:  # a worker's report stays with the worker
        from paritygate.pipeline.project.reports import refresh_all_reports

        refresh_all_reports()
    raise_for(failures)
