from typing import Annotated

import typer

from paritygate.cli._shared import Json, as_json_text, planned

_CHOICES = "recipe, pillow, opencv, torchvision, ncnn, mnn, path.py:function, or dumped tensors (a folder or a .npy)."


def command(
    model: Annotated[str, typer.Argument(help="The model in params.yaml whose photos and recipe are used.")],
    first: Annotated[str, typer.Argument(help=_CHOICES)],
    second: Annotated[str, typer.Argument(help="The same choices.")],
    json: Json = False,
) -> None:
    """Compare two preprocessors: channel order, decoder, resize and normalisation, and the effect of each."""
    from paritygate.pipeline._support.errors import UserError
    from paritygate.pipeline.judge.preprocessors.compare import compare_preprocessors
    from paritygate.pipeline.project.layout import ModelPaths
    from paritygate.pipeline.project.parallel.run import bring_up_to_date
    from paritygate.pipeline.project.receipts import require_passed
    from paritygate.pipeline.project.stored import stored_export
    from paritygate.pipeline.project.workspaces import stage_workspace
    from paritygate.pipeline.report.table import print_comparison
    from paritygate.pipeline.settings.jobs import gate_job

    planner = planned("models", model)
    if planner.params.models[model].parts:
        raise UserError(
            f"models.{model} is in parts, and `preprocessors` takes one network. "
            "List the first part as a model of its own."
        )
    bring_up_to_date([f"gate_export@{model}"])
    require_passed(ModelPaths(model).export)
    with stage_workspace(f"preprocessors@{model}") as workspace:
        result = compare_preprocessors(
            gate_job(planner.params, model, "fp16"), stored_export(model), first, second, workspace
        )
    if json:
        print(as_json_text(result))
    else:
        print_comparison(result)
    raise typer.Exit(0 if result.passed else 1)
