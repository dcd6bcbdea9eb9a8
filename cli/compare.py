from pathlib import Path
from typing import Annotated

import typer

from paritygate.cli._shared import Json, Precision, finish


def command(
    reference: Annotated[Path, typer.Argument(help="A .npz with one array per output, axis 0 the sample.")],
    got: Annotated[Path, typer.Argument(help="The converted model's outputs, in the same form.")],
    precision: Precision,
    kind: Annotated[
        list[str] | None, typer.Option(help="OUTPUT=KIND, to compare decisions too, as in text=sequence,blank=0.")
    ] = None,
    limit: Annotated[list[str] | None, typer.Option(help="KEY=VALUE, as in min_cosine=0.999. Repeatable.")] = None,
    json: Json = False,
) -> None:
    """Run the gate on saved outputs. It needs no project and no torch."""
    from paritygate.pipeline.judge.compare import compare_files

    finish(compare_files(reference, got, precision, kind or [], limit or []), json)
