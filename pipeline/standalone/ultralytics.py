"""The settings that `paritygate.convert` takes from an Ultralytics checkpoint."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paritygate.pipeline._support.progress import say
from paritygate.pipeline.standalone.samples import is_path

if TYPE_CHECKING:
    from paritygate.pipeline.model.checkpoints.inspect_worker import Worker


def with_ultralytics_entry(settings: Mapping[str, Any], checkpoint: Path, inspector: "Worker") -> dict[str, Any]:
    """The settings over what the checkpoint implies. Malformed ones are passed over, and reported with the others."""
    key, code = settings.get("weights_key"), settings.get("code")
    entry = inspector.describe_ultralytics(
        checkpoint,
        settings.get("trust_pickle") is True,
        "pass trust_pickle=True",
        key if isinstance(key, str) else None,
        [Path(os.path.expanduser(root)) for root in code if is_path(root)] if isinstance(code, list | tuple) else [],
    )
    if not entry:
        return dict(settings)
    if entry["note"]:
        say(f"Note: {entry['note']}")
    # Samples that are in memory are tensors already, and bring their own shape.
    implied = ["inputs", "outputs"] if is_path(settings["calibration"]) else ["outputs"]
    merged = {name: _merged(entry[name], settings.get(name)) for name in implied}
    return {"weights_key": entry["weights_key"], **settings, **merged}


def _merged(implied: Mapping[str, Any], given: Any) -> Any:
    """Key by key where the user has kept the implied names. Under other names, theirs stand alone."""
    if not given:
        return implied
    if not isinstance(given, Mapping) or not all(key in implied and isinstance(given[key], Mapping) for key in given):
        return given
    return {name: {**own, **given.get(name, {})} for name, own in implied.items()}
