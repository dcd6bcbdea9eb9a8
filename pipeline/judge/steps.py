"""The steps that stages and `convert` call, for a model of one network or one in parts."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.user_code.watching import Reads
from paritygate.pipeline.convert.converted import Converted
from paritygate.pipeline.convert.export import export_model
from paritygate.pipeline.convert.simplify import simplify_model
from paritygate.pipeline.convert.target import convert_target
from paritygate.pipeline.judge import part_steps as parts
from paritygate.pipeline.judge.graph import judge_graph
from paritygate.pipeline.judge.target import Judged, judge_target
from paritygate.pipeline.model.exported import Exported, Graphs
from paritygate.schemas.jobs import ConvertJob, ExportJob, GateJob
from paritygate.schemas.verdict import Verdict


@dataclass(frozen=True)
class Steps:
    """Each takes and gives what its function for one network does."""

    export: Callable[..., tuple[Exported, Reads | None]]
    simplify: Callable[[Exported, Path, Workspace], None]
    judge_graph: Callable[..., Verdict]
    convert: Callable[[ConvertJob, Graphs, Path, Path, Workspace], Converted]
    judge_target: Callable[..., Judged]


_OF_ONE = Steps(export_model, simplify_model, judge_graph, convert_target, judge_target)
_OF_PARTS = Steps(
    parts.export_parts, parts.simplify_parts, parts.judge_part_graphs, parts.convert_parts, parts.judge_parts
)


def steps_for(job: ExportJob | GateJob | ConvertJob) -> Steps:
    return _OF_PARTS if job.parts else _OF_ONE
