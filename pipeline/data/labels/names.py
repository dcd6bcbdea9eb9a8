"""A file of class names, or an alphabet."""

import json
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.data.labels.files import read_limited

_KEYS = ("names", "id2label", "classes", "labels", "categories")  # Ultralytics', Hugging Face's, and COCO's last


def read_names(path: Path, is_alphabet: bool) -> list[str]:
    """The names in the order of their class numbers: one on each line, or a JSON or YAML list or mapping."""
    text, suffix = read_limited(path), path.suffix.lower()
    if suffix in (".json", ".yaml", ".yml"):
        try:
            names = _listed(json.loads(text) if suffix == ".json" else YAML(typ="safe").load(text))
        except (ValueError, TypeError, KeyError, RecursionError, YAMLError):
            names = []
    elif is_alphabet:  # a space is a symbol, and one long line is a symbol for each character
        lines = [line for line in text.split("\n") if line]
        names = list(lines[0]) if len(lines) == 1 else [line.strip(" \t") or " " for line in lines]
    else:
        names = [line.strip() for line in text.split("\n") if line.strip()]
    if not names:
        raise UserError(f"{path} holds no names. Write one on each line, or a JSON or YAML list, or {{0: NAME, ...}}.")
    return names


def _listed(held: Any) -> list[str]:
    if isinstance(held, dict):
        held = next((held[key] for key in _KEYS if isinstance(held.get(key), dict | list)), held)
    if isinstance(held, list):
        if all(isinstance(one, dict) for one in held):
            return [str(one["name"]) for one in sorted(held, key=lambda one: one["id"])]
        return [str(one) for one in held]
    if not isinstance(held, dict):
        return []
    is_vocabulary = all(isinstance(number, int) for number in held.values())
    by_number = {number: name for name, number in held.items()} if is_vocabulary else held
    # ImageNet's index has a WordNet id and a name for each number.
    named = {int(key): " ".join(one) if isinstance(one, list) else str(one) for key, one in by_number.items()}
    return [named.get(number, str(number)) for number in range(min(max(named) + 1, 2 * len(named) + 100))]
