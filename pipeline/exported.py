"""An exported model with its samples and reference: what every later stage starts from."""

from collections.abc import Sequence
from functools import cached_property

from paritygate.pipeline.arrays import Arrays, read_samples
from paritygate.pipeline.calibration.samples import Samples
from paritygate.pipeline.files import read_json
from paritygate.pipeline.layout import ModelPaths
from paritygate.schemas.records import ExportRecord


class Exported:
    def __init__(self, model: str) -> None:
        self.name, self.paths = model, ModelPaths(model)
        self.record = read_json(self.paths.export.record, ExportRecord)
        self.samples = Samples(self.paths.calibrate.output)

    @cached_property
    def reference(self) -> Sequence[Arrays]:
        return read_samples(self.paths.reference)

    @property
    def source_name(self) -> str:
        return "the source ONNX" if self.record.form == "onnx" else "PyTorch"
