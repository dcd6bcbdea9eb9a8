from typing import Annotated

import typer


def command(
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, help="Stages at once. Unset: by the cores.")
    ] = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run them on.")] = None,
) -> None:
    """Do what `dvc repro --keep-going` does, with independent stages side by side."""
    from paritygate.pipeline.project.parallel.build import build_project

    build_project(jobs, cluster)
