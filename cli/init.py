from pathlib import Path
from typing import Annotated

import typer


def command(
    checkpoint: Annotated[
        Path | None, typer.Argument(help="A checkpoint, or a Hugging Face folder, to write an entry for.")
    ] = None,
    calibration: Annotated[Path | None, typer.Option(help="Its calibration set.")] = None,
    example: Annotated[bool, typer.Option("--example", help="Start with the ResNet-18 example.")] = False,
    trust_remote_code: Annotated[
        bool, typer.Option("--trust-remote-code", help="Let the folder's own code run.")
    ] = False,
    trust_pickle: Annotated[
        bool, typer.Option("--trust-pickle", help="Let the checkpoint's pickled code run, as Ultralytics' must.")
    ] = False,
) -> None:
    """Make the current folder a project."""
    from paritygate.pipeline._support.errors import UserError
    from paritygate.pipeline.project import init
    from paritygate.pipeline.project.example import require_extra
    from paritygate.pipeline.project.layout import PARAMS
    from paritygate.pipeline.project.settings.load import FILL_IN
    from paritygate.pipeline.project.starter import starting_params

    if example and (checkpoint or calibration):
        raise UserError("--example brings its own checkpoint and photos. Give one or the other.")
    if example:
        require_extra()
        files = init.example_files()
    else:
        keep = PARAMS.exists() and not checkpoint
        files = {} if keep else {PARAMS: starting_params(checkpoint, calibration, trust_remote_code, trust_pickle)}
    written = init.init_project(files)
    print(f"Wrote {', '.join(map(str, written))}." if written else "This folder is a project already.")
    to_fill = FILL_IN.encode() in PARAMS.read_bytes()
    print(f"Next: replace each {FILL_IN} in {PARAMS}, then run `dvc repro`." if to_fill else "Next: dvc repro")
