"""A commented starting params.yaml, from what can be seen in a checkpoint and a calibration set."""

import json
import os
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from paritygate.pipeline.calibration import listing
from paritygate.pipeline.calibration.stacked import open_stacks
from paritygate.pipeline.checkpoints.forms import form_of
from paritygate.pipeline.errors import UserError
from paritygate.pipeline.files import require_utf8_name
from paritygate.pipeline.process.child import Child
from paritygate.pipeline.process.workspace import outside_workspace
from paritygate.pipeline.progress import working
from paritygate.pipeline.settings.load import FILL_IN
from paritygate.pipeline.templates import render

_DTYPES = {"f": "float32", "i": "int64", "u": "uint8", "b": "bool"}


def starting_params(checkpoint: Path | None, calibration: Path | None) -> str:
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
            Child("PyTorch", "paritygate.pipeline.checkpoints.inspect_worker", workspace, cwd=Path.cwd()) as child,
        ):
            seen |= child.call("describe", checkpoint)
    arrays = _array_inputs(calibration) if calibration else {}
    inputs = seen["inputs"] or arrays or {"image": ([1, seen["channels"], FILL_IN, FILL_IN], "float32")}
    name = re.sub(r"^[^A-Za-z]+", "", re.sub(r"[^A-Za-z0-9_-]", "_", checkpoint.stem))[:60] if checkpoint else ""
    return render(
        Path(__file__).with_name("templates") / "project/params.yaml.j2",
        filters={"text": _yaml_text},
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


def _array_inputs(path: Path) -> dict[str, tuple[list[Any], str]]:
    """The inputs that a set of arrays implies; none for a set of images."""
    files = listing.listed_files(path, 1) if listing.is_list_file(path) else listing.set_files(path)
    if not files or any(file.suffix.lower() not in listing.ARRAY_SUFFIXES or not file.exists() for file in files):
        return {}
    with ExitStack() as resources:
        stacks = open_stacks(files[0], resources)
    inputs = {}
    for name, stack in stacks.items():
        shape = list(stack.shape[1:] if files == [path] else stack.shape)
        inputs[name or "input"] = shape if shape[:1] == [1] else [1, *shape], _DTYPES[stack.dtype.kind]
    return inputs
