"""What a user can do when no route converts a model, or one operator comes out wrong. It names only what applies."""

import json
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from paritygate.pipeline._support.arrays import write_samples
from paritygate.pipeline._support.errors import ToolError, some
from paritygate.pipeline._support.files import link
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.data.lengths import padded
from paritygate.pipeline.data.ports import is_dynamic, sized
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.model.exported import ONNX, RECORD, REFERENCE, TRACED, Exported, Graphs
from paritygate.pipeline.probes.domains import outside
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.params import Size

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
    if not job.size and (size := _holding_all(model)):
        changes.append(
            (
                {"size": size},
                "fix a size that holds every sample, and pad or resize inputs to it",
                f"size: {_flow(size)}",
            )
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


def _holding_all(model: Exported) -> Size:
    """The least size that holds every sample. Of images, which are resized to any, the largest that is listed."""
    samples = model.samples
    sizes = samples.sizes_of(range(len(samples.stored)))
    if model.job.state or any(port.pixels and is_dynamic(port) for port in samples.index.inputs):
        return max(sizes, key=lambda size: math.prod(size.values()), default={})
    most = {name: max(size[name] for size in sizes) for name in (sizes[0] if sizes else ())}
    sums = model.record.probed.domain.sums.items()
    return most | {name: sizes[0][name] + sum(most[one] - sizes[0][one] for one in terms) for name, terms in sums}


def with_samples_at(graphs: Graphs, size: Size | None, workspace: Workspace) -> Graphs | None:
    """The graphs with the samples that a target of that size would get, or None if the model does not take it."""
    model, folder, samples = graphs.model, workspace.inside("padded").scratch, graphs.model.samples
    if not size or size in samples.index.sizes:
        return graphs
    if model.is_part or outside(model.record.probed.domain, [size]):
        return None
    entries = [entry.model_copy(update={"size": 0}) for entry in samples.index.entries]
    index = samples.index.model_copy(update={"sizes": [size], "own_sizes": [], "entries": entries})
    rows = (
        {port.name: padded(one[port.name], sized(port.shape, size)) for port in index.inputs} for one in samples.stored
    )
    own = Exported(model.job, Samples.write(folder / "samples", rows, index), folder)
    for name in (name for name in (RECORD, ONNX, TRACED) if (model.folder / name).exists()):
        link(model.folder / name, folder / name)
    with suppress(ToolError), open_onnx(folder / ONNX, model.record.interface, workspace) as session:
        write_samples(folder / REFERENCE, map(session.run, own.samples.stored))
        return replace(graphs, model=own)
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
        ways.append("write that operation another way in the model's code")
    sentence = ", or ".join(ways)
    return f"{sentence[0].upper()}{sentence[1:]}."
