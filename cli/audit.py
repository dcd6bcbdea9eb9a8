from pathlib import Path
from typing import Annotated

import typer

from paritygate.cli._shared import Json, Precision, finish, planned


def command(
    model: Annotated[str, typer.Argument(help="The model in params.yaml that is the reference, or MODEL.parts.PART.")],
    file: Annotated[Path, typer.Argument(help="A .onnx, a .mnn, or a .param with its .bin beside it.")],
    precision: Precision,
    json: Json = False,
) -> None:
    """Gate and diagnose a file that was converted elsewhere."""
    from paritygate.pipeline.judge.audit import check_file
    from paritygate.pipeline.project.audit import AUDIT_REPORT, audit
    from paritygate.pipeline.project.parallel.run import bring_up_to_date

    model, _, part = model.partition(".parts.")
    planner = planned("models", model)
    check_file(file)
    bring_up_to_date([f"export@{model}"], optional=[f"gate_simplify@{model}"])
    verdict = audit(planner.params, model, file, precision, part)
    finish(verdict, json, AUDIT_REPORT if verdict.runs else None)
