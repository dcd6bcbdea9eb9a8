from typing import Annotated

import typer


def command(
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, help="Stages at once. Unset: by the cores.")
    ] = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run them on.")] = None,
) -> None:
    """Do what `dvc repro --keep-going` does, with independent stages side by side."""
    from paritygate.pipeline.backends import backend_named
    from paritygate.pipeline.project.build.cluster import DaskExecutor
    from paritygate.pipeline.project.build.executor import LocalExecutor, default_slots
    from paritygate.pipeline.project.build.run import build, raise_for
    from paritygate.pipeline.project.settings.load import load_params
    from paritygate.pipeline.project.settings.plan import Planner

    targets = Planner(load_params()).params.targets
    slow = [f"convert@{name}" for name, one in targets.items() if backend_named(one.backend).conversion_cost > 1]
    failures = build(DaskExecutor(cluster, jobs) if cluster else LocalExecutor(jobs or default_slots()), first=slow)
    if failures and "plan" not in failures:  # a worker's report stays with the worker
        from paritygate.pipeline.project.reports import refresh_all_reports

        refresh_all_reports()
    raise_for(failures)
