"""A commented starting params.yaml, from what can be seen in a checkpoint and a calibration set."""

import json
import os
import re
from functools import partial
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.files import require_utf8_name
from paritygate.pipeline._support.pretrained import computes_positions, require_loadable
from paritygate.pipeline._support.process.workspace import outside_workspace
from paritygate.pipeline._support.progress import say
from paritygate.pipeline._support.templates import Templates
from paritygate.pipeline.data.input_shapes import array_inputs
from paritygate.pipeline.model.checkpoints.forms import form_of, names_ultralytics
from paritygate.pipeline.model.checkpoints.inspecting import inspector
from paritygate.pipeline.project.settings.load import FILL_IN

_TEMPLATES = Path(__file__).with_name("templates")


def starting_params(
    checkpoint: Path | None, calibration: Path | None, is_trusted: bool = False, trust_pickle: bool = False
) -> str:
    """The text of a params.yaml, with FILL_IN for all that the two files do not show."""
    checkpoint, calibration = (path and Path(os.path.expanduser(path)) for path in (checkpoint, calibration))
    for path in filter(None, [checkpoint, calibration]):
        if not path.exists():
            raise UserError(f"{path} does not exist. Give its path from this folder.")
        require_utf8_name(Path(os.path.relpath(path)))
    given = {"checkpoint": checkpoint, "calibration": calibration}
    paths = {key: Path(os.path.relpath(path)).as_posix() if path else FILL_IN for key, path in given.items()}
    title = "" if not checkpoint else Path(os.path.abspath(checkpoint)).name if checkpoint.is_dir() else checkpoint.stem
    name = re.sub(r"^[^A-Za-z]+", "", re.sub(r"[^A-Za-z0-9_-]", "_", title))[:60] or "model"
    render = partial(Templates(_TEMPLATES, text=_yaml_text).render, name=name, **paths)
    if checkpoint and form_of(checkpoint) == "huggingface":
        if paths["checkpoint"].replace("..", "").strip("./") == "":
            raise UserError(f"The project would lie inside {checkpoint}. Run `init` in a folder above or beside it.")
        require_loadable(checkpoint, is_trusted, "pass --trust-remote-code")
        with outside_workspace("init") as workspace, inspector(checkpoint, workspace) as worker:
            entry = worker.describe_folder(Path(paths["checkpoint"]), calibration, is_trusted)
        if entry["note"]:
            say(f"Note: {entry['note']}")
        return render(
            "project/pretrained.yaml.j2",
            **entry,
            is_trusted=is_trusted,
            is_always_fixed=computes_positions(checkpoint),
        )
    seen: dict[str, Any] = {"form": None, "entries": [], "pickled": None, "inputs": {}, "outputs": [], "channels": 3}
    if checkpoint:
        with outside_workspace("init") as workspace, inspector(checkpoint, workspace) as worker:
            if names_ultralytics(checkpoint) and (
                known := worker.describe_ultralytics(checkpoint, trust_pickle, "pass --trust-pickle")
            ):
                if known["note"]:
                    say(f"Note: {known['note']}")
                return render("project/ultralytics.yaml.j2", **known)
            seen |= worker.describe(checkpoint)
    arrays = array_inputs(calibration) if calibration else {}
    inputs = seen["inputs"] or arrays or {"image": ([1, seen["channels"], FILL_IN, FILL_IN], "float32")}
    inputs = {key: ([length or FILL_IN for length in shape], dtype) for key, (shape, dtype) in inputs.items()}
    # Without running the model, only its convolutions' weights show whether a sample's first axis could be a channel.
    axes = {3} | {count - 1 for count in seen.get("mono", {3})}
    unclear = [key for key, (shape, dtype) in arrays.items() if dtype == "float32" and len(shape) in axes]
    unclear *= not seen["inputs"]
    seen |= {"inputs": inputs, "trust_pickle": trust_pickle}
    return render("project/params.yaml.j2", **seen, images=not arrays, unclear=unclear)


def _yaml_text(value: Any) -> str:
    """The value as YAML on one line, quoted wherever a name from a file could be read as more than text."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml_text(key)}: {_yaml_text(one)}" for key, one in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_yaml_text, value))}]"
    plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w./-]*", value)
    return value if plain and value.lower() not in ("true", "false", "null") else json.dumps(value, ensure_ascii=False)
