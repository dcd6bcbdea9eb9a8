from typing import Annotated

import typer

from paritygate.cli._shared import planned


def command(
    target: Annotated[str, typer.Argument(help="An int8 target in params.yaml.")],
    budget: Annotated[float, typer.Option(min=1, help="Seconds for the search. A build that has begun ends.")] = 240,
) -> None:
    """Find the few layers to keep in float so that an int8 target passes, and write them to params.yaml."""
    from paritygate.pipeline.project.parallel.run import bring_up_to_date
    from paritygate.pipeline.project.tune import require_int8, tune

    planner = planned("targets", target)
    require_int8(planner, target)
    bring_up_to_date([f"gate_simplify@{planner.params.targets[target].model}"])
    for line in tune(planner, target, budget):
        print(line, flush=True)
