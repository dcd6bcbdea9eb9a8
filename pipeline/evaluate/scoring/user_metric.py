"""A metric that is the user's own function."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, write_samples
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.user_code.loading import user_child
from paritygate.pipeline._support.user_code.watching import Reads
from paritygate.pipeline.gate.decisions.base import describe_values
from paritygate.pipeline.gate.metrics.base import Marks, Measure, Task, Unit
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.texts import as_text, is_text
from paritygate.schemas.jobs import LabelsJob
from paritygate.schemas.verdict import Answer

if TYPE_CHECKING:
    from paritygate.pipeline.evaluate.scoring.user_metric_worker import Worker


class UserMetric(Measure):
    """`task` is the kind's own, which still shows the samples. `reads` is what the function read when it last ran."""

    reads: Reads | None = None

    def __init__(
        self, name: str, reference: Reference, task: Task | None, job: LabelsJob, workspace: Workspace
    ) -> None:
        super().__init__(name, reference)
        self.against, self._task, self._job, self._workspace = "function", task, job, workspace

    def mark(self, units: Sequence[Unit], outputs: Sequence[Arrays], subsets: Sequence[Array]) -> Marks:
        def both(unit: Unit, got: Arrays) -> Arrays:
            sides = {"outputs": got, "reference": self.reference.outputs[unit.index]}
            own = {side: self.parts(arrays, unit)[self.name] for side, arrays in sides.items()}
            return {side: np.array(as_text(one)) if is_text(one) else one for side, one in own.items()}

        write_samples(path := self._workspace.scratch.absolute() / "scored.bin", map(both, units, outputs))
        child: Child[Worker] = user_child("metric", f"{__package__}.user_metric_worker", self._workspace, self._job.env)
        assert self.settings.metric
        with child:
            given = self.settings.metric, self._job.code, path, [unit.label for unit in units], self.settings.labels
            marks = Marks(*child.remote.score(*given, subsets))
            self.reads = child.remote.reads()
        return marks

    def show(self, unit: Unit, outputs: Arrays) -> Answer:
        if self._task and not self._task.no_metric:
            return self._task.show(unit, outputs)
        values = self.parts(outputs, unit)[self.name]
        return Answer(text=describe_values(values) if values.size else "nothing")
