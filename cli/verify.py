from pathlib import Path
from typing import Annotated

import typer

from paritygate.cli._shared import Json, as_json_text


def command(
    release_dir: Annotated[Path, typer.Argument(help="The folder that holds manifest.json.")],
    device: Annotated[
        str, typer.Option(help="cpu, arm64, ssh:HOST, cpp, adb, vulkan, opencl, board or board:ID.")
    ] = "cpu",
    current: Annotated[bool, typer.Option("--current", help="It must also match this project's inputs today.")] = False,
    target: Annotated[str | None, typer.Option(help="Run only this target's vectors.")] = None,
    outputs: Annotated[Path | None, typer.Option(help="Judge what a device wrote for the vectors instead.")] = None,
    json: Json = False,
) -> None:
    """Check a release's hashes and rerun its test vectors. It needs no project, checkpoint or torch."""
    from paritygate.pipeline.project.current import staleness
    from paritygate.pipeline.release.verify import verify_release
    from paritygate.pipeline.report.text import describe_verification

    result = verify_release(release_dir, device, target, outputs, staleness if current else None)
    print(as_json_text(result) if json else describe_verification(result))
    raise typer.Exit(0 if result.passed else 1)
