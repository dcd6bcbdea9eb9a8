import json
from typing import Annotated, Literal

import typer


def command(name: Annotated[Literal["params", "verdict", "manifest"], typer.Argument(help="Which file.")]) -> None:
    """Print a file's JSON Schema, for editors and other tools."""
    from paritygate import schemas

    print(json.dumps(getattr(schemas, name.capitalize()).model_json_schema(), indent=1))
