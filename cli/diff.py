from pathlib import Path
from typing import Annotated

import typer

from paritygate.cli._shared import Json, as_json_text


def command(
    old: Annotated[Path, typer.Argument(help="The earlier release: the folder that holds manifest.json.")],
    new: Annotated[Path, typer.Argument(help="The later one.")],
    samples: Annotated[
        Path | None, typer.Option(help="What to run both on, in any form of `calibration`. Unset: NEW's test vectors.")
    ] = None,
    min_agreement: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="The share of answers that must stay. Unset: 0.9, or 0.5 on test vectors."),
    ] = None,
    max_metric_drop: Annotated[float, typer.Option(min=0, help="How far a task's metric may fall.")] = 0.01,
    max_error_growth: Annotated[float, typer.Option(min=0, help="As a share: 1 lets an error double.")] = 1.0,
    max_size_growth: Annotated[float, typer.Option(min=0, help="As a share of a model's size.")] = 0.1,
    max_latency_growth: Annotated[float, typer.Option(min=0, help="As a share of its time on --device.")] = 0.2,
    allow_breaking: Annotated[bool, typer.Option("--allow-breaking", help="Changed ports or classes pass.")] = False,
    device: Annotated[str | None, typer.Option(help="ssh:HOST or adb, on which to time both.")] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown, for a pull request.")] = False,
    json: Json = False,
) -> None:
    """Compare two releases. It exits 1 if the new one is worse, answers otherwise, or would break an application."""
    from paritygate.pipeline._support.validation import validated
    from paritygate.pipeline.release.difference import diff_releases
    from paritygate.pipeline.report.difference import describe_difference
    from paritygate.schemas.difference import DiffLimits

    limits = {
        "max_metric_drop": max_metric_drop,
        "max_error_growth": max_error_growth,
        "max_size_growth": max_size_growth,
        "max_latency_growth": max_latency_growth,
        "min_agreement": min_agreement,
        "allow_breaking": allow_breaking,
    }
    result = diff_releases(old, new, validated("", DiffLimits, limits), device, samples)
    print(as_json_text(result) if json else describe_difference(result, markdown))
    raise typer.Exit(0 if result.passed else 1)
