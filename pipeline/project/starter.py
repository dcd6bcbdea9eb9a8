"""A commented starting params.yaml, from what can be seen in a checkpoint and a calibration set."""

import json
import os
import re
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.files import require_utf8_name
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import outside_workspace
from paritygate.pipeline._support.progress import working
from paritygate.pipeline._support.templates import Templates
from paritygate.pipeline.data.inference import array_inputs
from paritygate.pipeline.frontends.checkpoints.forms import form_of
from paritygate.pipeline.project.settings.load import FILL_IN


def starting_params(checkpoint: Path | None, calibration: Path | None) -> str:
    """The text of a params.yaml, with FILL_IN for all that the two files do not show."""
    for path in filter(None, [checkpoint, calibration]):
        if not path.exists():
            raise UserError(f"{path} does not exist. Give its path from this folder.")
        require_utf8_name(Path(os.path.relpath(path)))
    seen: dict[str, Any] = {"form": None, "entries": [], "pickled": None, "inputs": {}, "outputs": [], "channels": 3}
    if checkpoint:
        form_of(checkpoint)
        with (
            working(f"Looking into {checkpoint}"),
            outside_workspace("init") as workspace,
            Child(
                "PyTorch", "paritygate.pipeline.frontends.checkpoints.inspect_worker", workspace, cwd=Path.cwd()
            ) as child,
        ):
            seen |= child.call("describe", checkpoint)
    arrays = array_inputs(calibration) if calibration else {}
    inputs = seen["inputs"] or arrays or {"image": ([1, seen["channels"], FILL_IN, FILL_IN], "float32")}
    inputs = {key: ([length or FILL_IN for length in shape], dtype) for key, (shape, dtype) in inputs.items()}
    name = re.sub(r"^[^A-Za-z]+", "", re.sub(r"[^A-Za-z0-9_-]", "_", checkpoint.stem))[:60] if checkpoint else ""
    return Templates(Path(__file__).with_name("templates"), text=_yaml_text).render(
        "project/params.yaml.j2",
        **seen | {"inputs": inputs},
        name=name or "model",
        checkpoint=Path(os.path.relpath(checkpoint)).as_posix() if checkpoint else FILL_IN,
        calibration=Path(os.path.relpath(calibration)).as_posix() if calibration else FILL_IN,
        images=not arrays,
    )


def _yaml_text(value: Any) -> str:
    """A name from a file stays one YAML scalar, in a value or in a comment."""
    plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w./-]*", value)
    return value if plain and value.lower() not in ("true", "false", "null") else json.dumps(value, ensure_ascii=False)
