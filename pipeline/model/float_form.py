"""The record of how a half-precision or quantised model was made a float32 one. That float form is the reference."""

from pathlib import Path

from paritygate.pipeline._support.files import read_json
from paritygate.schemas._base import Schema
from paritygate.schemas.ports import Interface

FLOAT_FORM, ORIGINAL = "float_form.json", "original.bin"
GIVE_FLOAT = "Give the float model that it was made from, and set `precision: int8` on the target."


class FloatForm(Schema):
    """It is false for a model that needed no change."""

    half: str = ""  # where the model first uses fp16 or bf16
    is_quantized: bool = False
    levels: int = 0  # the fewest to which it rounded any activation, or 0 if it rounded none
    has_original: bool = True  # that can still be run
    ports: Interface | None = None  # of the original, if that is an ONNX file
    compared: tuple[int, ...] = ()  # the samples for which ORIGINAL holds the original's outputs

    def __bool__(self) -> bool:
        return bool(self.half) or self.is_quantized

    def note_rounding(self, levels: int) -> None:
        self.levels = min(self.levels or levels, levels)


def float_form_in(folder: Path) -> FloatForm:
    """The record in an exported model's folder."""
    return read_json(folder / FLOAT_FORM, FloatForm) if (folder / FLOAT_FORM).exists() else FloatForm()
