"""Running a half-precision or quantised model as it was given, so that the gate can compare its float form with it."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.arrays import write_samples
from paritygate.pipeline._support.errors import ToolError, UserError
from paritygate.pipeline._support.files import write_json
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import counted
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.model.checkpoints.forms import form_of
from paritygate.pipeline.model.exported import Exported
from paritygate.pipeline.model.float_form import FLOAT_FORM, ORIGINAL, float_form_in
from paritygate.pipeline.places.session import Session

QUANTIZED_SAMPLES, HALF_SAMPLES = 500, 8  # per size; half precision is slow on most CPUs
_RUNNING = "Running the original"


def record_original(reference: Session[Any], model: Exported, workspace: Workspace) -> None:
    """Writes the float form's record and the original's outputs into the model's folder, unless the two are one."""
    checkpoint, samples = Path(model.job.checkpoint), model.samples
    form = float_form_in(model.folder) if form_of(checkpoint) == "onnx" else reference.remote.float_form()
    if not form:
        return
    indices = samples.few(samples.gated(), QUANTIZED_SAMPLES if form.is_quantized else HALF_SAMPLES)
    # Few operators have bf16 kernels, and a module's casts may not fit its widened weights.
    with suppress(*(ToolError, UserError) if form.half else ()):
        if not form.ports and form.has_original:
            outputs = (reference.remote.run_original(samples.stored[at]) for at in counted(indices, _RUNNING))
            write_samples(model.folder / ORIGINAL, outputs)
            form.compared = tuple(indices)
        elif form.ports and not model.job.noise_inputs:
            with open_onnx(checkpoint, form.ports, workspace) as session:
                write_samples(model.folder / ORIGINAL, session.run_all(samples.stored, indices, _RUNNING))
            form.compared = tuple(indices)
    write_json(model.folder / FLOAT_FORM, form)
