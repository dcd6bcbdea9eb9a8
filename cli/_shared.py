"""Options and endings that several commands have."""

from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer

if TYPE_CHECKING:
    from paritygate.schemas.verdict import Verdict

Precision = Annotated[
    Literal["fp32", "fp16", "int8", "int8-weights", "int4-weights"],
    typer.Option(help="What the build claims to be; it selects the limits."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


def finish(verdict: "Verdict", as_json: bool) -> NoReturn:
    from paritygate.pipeline.report.text import describe_verdict

    print(verdict.model_dump_json(indent=1) if as_json else describe_verdict(verdict))
    raise typer.Exit(0 if verdict.passed else 2 if verdict.refused else 1)
