"""From the keywords of `paritygate.convert` to the same settings that a project has."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from paritygate.pipeline._support.errors import UserError, choose_from
from paritygate.pipeline._support.pretrained import computes_positions
from paritygate.pipeline._support.progress import say
from paritygate.pipeline._support.validation import explain
from paritygate.pipeline.backends import BACKENDS, backend_named
from paritygate.pipeline.settings.rules import broken_rules
from paritygate.pipeline.standalone.arguments import require_type
from paritygate.schemas.params import Model, Params, Target, Tools

IN_MEMORY = "(in memory)"  # in the place of a path
_OF_FILES = {"build", "build_args", "prepare", "weights_key", "trust_pickle"}
_MODEL_KEYS = set(Model.model_fields) - {"checkpoint", "calibration"}
_TARGET_KEYS = set(Target.model_fields) - {"model", "parts"}  # a target has its `parts` under `targets`
_KEYS = {*_MODEL_KEYS, *_TARGET_KEYS, *Tools.model_fields, "name", "targets"}
_DICTS = "inputs", "state", "targets", "join_args"  # they are read before they are validated


def require_known(keywords: Mapping[str, Any], from_file: bool) -> None:
    """Raises UserError for a keyword that is no setting, or that applies only to a checkpoint."""
    for key in keywords:
        if key not in _KEYS:
            raise UserError(f"{key}: unknown setting. {choose_from(key, sorted(_KEYS))}")
        if key in _OF_FILES and not from_file:
            raise UserError(f"{key}: applies only where the model is a checkpoint's path. Remove it.")
    require_type("name", keywords.get("name", ""), str, "text")
    for key in (key for key in _DICTS if keywords.get(key) is not None):
        require_type(key, keywords[key], Mapping, "a dict")
        for name in keywords[key]:
            require_type(f"A key of {key}", name, str, "a name")


def with_folder_entry(keywords: Mapping[str, Any], entry: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The keywords over what a Hugging Face folder implies. Its `size` applies only if a target needs one."""
    targets = [own if isinstance(own, Mapping) else {} for own in (keywords.get("targets") or {"": {}}).values()]
    backends = [(str(own.get("backend", keywords.get("backend"))), "size" in own) for own in targets]
    if any(backend_named(name).float_precision != "fp32" for name, _ in backends if name in BACKENDS):
        entry = {**entry, "arithmetic": None}
    names = {name for name, has_size in backends if name in BACKENDS and not has_size}
    needs_size = computes_positions(folder) or not all(backend_named(name).has_dynamic_attention for name in names)
    if "join" in entry:
        return _with_generation(keywords, entry, names)
    if needs_size and entry["note"] and "size" not in keywords:
        say(f"Note: {entry['note']}")
    return {**entry, "size": entry["size"] if needs_size else None, **keywords}


def _with_generation(keywords: Mapping[str, Any], entry: Mapping[str, Any], backends: set[str]) -> dict[str, Any]:
    """For a model that writes text. Each of the `join_args` that is given replaces only its own."""
    if entry["note"]:
        say(f"Note: {entry['note']}")
    arguments, stated = dict(entry["join_args"]), keywords.get("join_args") or {}
    if not all(backend_named(name).has_dynamic_attention for name in backends):
        arguments |= {"fixed_cache": True, "context": entry["fixed_context"]}
        if "context" not in stated:
            say(
                f"Note: the cache has a fixed size of {arguments['context']} tokens. `join_args` can set its `context`."
            )
    return {**entry, **keywords, "join_args": arguments | dict(stated)}


def params_from(checkpoint: str, calibration: str, keywords: Mapping[str, Any]) -> Params:
    """The settings of one model, `keywords["name"]`, and its targets. It raises UserError for each wrong keyword."""
    name, shared = keywords["name"], _picked(keywords, _TARGET_KEYS)
    model = _picked(keywords, _MODEL_KEYS) | {"checkpoint": checkpoint, "calibration": calibration}
    targets = keywords.get("targets") or {str(keywords["backend"]): {}}
    if not isinstance(targets, Mapping) or not all(isinstance(own, Mapping) for own in targets.values()):
        raise UserError('targets: give a dict of dicts, as in {"phone": {"backend": "ncnn", "precision": "fp16"}}.')
    settings = {
        "models": {name: model},
        "targets": {key: shared | dict(own) | {"model": name} for key, own in targets.items()},
        "tools": _picked(keywords, Tools.model_fields),
    }
    try:
        problems = broken_rules(params := Params.model_validate(settings))
    except ValidationError as error:
        problems = explain(error, Params)
    if problems:
        prefixes = [
            f"models.{name}.",
            "tools.",
            *([] if "targets" in keywords else [f"targets.{next(iter(targets))}."]),
        ]
        own = re.compile("^(" + "|".join(map(re.escape, prefixes)) + ")")
        raise UserError("The settings need correcting:" + "".join(f"\n  {own.sub('', line)}" for line in problems))
    return params


def _picked(keywords: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: _plain(value) for key, value in keywords.items() if key in keys}


def _plain(value: Any) -> Any:
    """With text for each path, and a list for each tuple, shape or array."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value.tolist() if hasattr(value, "tolist") else value
