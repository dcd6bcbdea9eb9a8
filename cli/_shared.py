"""Options and endings that several commands have."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer

if TYPE_CHECKING:
    from pydantic import BaseModel

    from paritygate.pipeline.project.settings.plan import Planner
    from paritygate.schemas.verdict import Verdict

Precision = Annotated[
    Literal["fp32", "fp16", "int8", "int8-weights", "int4-weights"],
    typer.Option(help="What the build claims to be; it selects the limits."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


def as_json_text(result: "BaseModel") -> str:
    """In ASCII, which every terminal prints as it is."""
    return json.dumps(result.model_dump(mode="json"), indent=1)


def finish(verdict: "Verdict", as_json: bool, report: Path | None = None) -> NoReturn:
    from paritygate.pipeline.report.text import describe_verdict

    print(as_json_text(verdict) if as_json else describe_verdict(verdict))
    if report and not as_json:
        print(f"  Report: {report}")
    raise typer.Exit(0 if verdict.passed else 2 if verdict.refused else 1)


def planned(section: Literal["models", "targets"], name: str) -> "Planner":
    """The project's settings, which must have that model or target."""
    from paritygate.pipeline._support.errors import UserError, choose_from
    from paritygate.pipeline.project.settings.load import load_params
    from paritygate.pipeline.project.settings.plan import Planner

    planner = Planner(load_params())
    if name not in (known := getattr(planner.params, section)):
        raise UserError(f"params.yaml has no `{name}` under {section}. {choose_from(name, known)}")
    return planner
