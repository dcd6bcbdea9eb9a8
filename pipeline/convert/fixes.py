"""What a user can do when no route converts a model, or one operator comes out wrong. It names only what applies."""

import json
from collections.abc import Callable, Sequence

from paritygate.pipeline._support.errors import some
from paritygate.pipeline.model.exported import Exported
from paritygate.schemas.jobs import ConvertJob

MAX_CUTS = 3  # each for one more node that does not convert


def tried_fix(
    job: ConvertJob, model: Exported, reads: Sequence[str], attempt: Callable[[ConvertJob], Sequence[str] | None]
) -> str | None:
    """A change to the target with which it converts, as lines for params.yaml.

    `reads` is what the node at fault reads. `attempt` gives None for a job that converts, and else what the node that
    stops it reads.
    """
    changes: list[tuple[dict[str, object], str, str]] = []
    if job.skip_repairs:
        changes.append(({"skip_repairs": []}, f"take {some(job.skip_repairs)} out of skip_repairs", ""))
    if job.route != "auto":
        changes.append(({"route": "auto"}, f"remove `route` from targets.{job.target}", ""))
    if not job.size and (size := model.samples.index.sizes[0] or model.samples.sizes()[-1]):
        changes.append(
            ({"size": size}, "fix the size, with a target for each one that you need", f"size: {_flow(size)}")
        )
    for change, advice, line in changes:
        if attempt(job.model_copy(update=change)) is None:
            return _with_lines(job, advice, line)
    cut, more = list(job.cut), reads
    for _ in range(MAX_CUTS):
        if not set(more) - set(cut):
            break
        cut = list(dict.fromkeys([*cut, *more]))
        if (left := attempt(job.model_copy(update={"cut": cut}))) is None:
            return _with_lines(
                job, "cut the model there, and run.py computes the rest on the host", f"cut: {_flow(cut)}"
            )
        more = left
    return None


def slow_tail_warning(job: ConvertJob, cut: Sequence[str]) -> str:
    return (
        f"{job.backend} has no top-k, so the model's last one is computed by millions of comparisons. "
        f"The host does that far faster: add `cut: {_flow(cut)}` to the target."
    )


def _flow(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _with_lines(job: ConvertJob, advice: str, line: str) -> str:
    keys = ["targets", *job.target.replace(".parts.", " parts ").split()]
    nested = "".join(f"\n    {'  ' * depth}{key}" for depth, key in enumerate([*(f"{key}:" for key in keys), line]))
    lines = f" In params.yaml:{nested}" if line else ""
    return f"{advice}. With that it converts, and is right in float.{lines}"


def untried_fixes(model: Exported, job: ConvertJob | None = None) -> str:
    """A sentence of what is left to try for an operator: by a target, or with no `job` in the exported graph."""
    record, ways = model.record, []
    if job and job.route != "auto":
        ways.append(f"remove `route` from targets.{job.target}, so that every route is tried")
    if record.form == "onnx":
        ways.append("export the ONNX file again, with that operation written another way")
    else:
        if "dynamo" not in record.exporters_tried:
            ways.append(
                f"set models.{model.job.model}.export.exporter to dynamo, which writes some operators otherwise"
            )
        ways.append("write that operation another way in the model's code")
    sentence = ", or ".join(ways)
    return f"{sentence[0].upper()}{sentence[1:]}."
