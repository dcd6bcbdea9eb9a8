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
    from paritygate.pipeline.build.cluster import DaskExecutor
    from paritygate.pipeline.build.executor import LocalExecutor, default_slots
    from paritygate.pipeline.build.run import build, raise_for
    from paritygate.pipeline.report.write import refresh_all_reports
    from paritygate.pipeline.settings.load import load_params
    from paritygate.pipeline.settings.validate import validate

    validate(params := load_params())
    slow = [f"convert@{name}" for name, one in params.targets.items() if backend_named(one.backend).slow_to_convert]
    failures = build(DaskExecutor(cluster, jobs) if cluster else LocalExecutor(jobs or default_slots()), first=slow)
    if failures and "plan" not in failures:  # a worker's report stays with the worker
        refresh_all_reports()
    raise_for(failures)
