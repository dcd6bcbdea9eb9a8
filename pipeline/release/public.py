"""What of the verdicts and the settings a release may show. It names no sample, label or place of the user's."""

import os
import re
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any, TypeVar

from pydantic import BaseModel

from paritygate.schemas import verdict as schema
from paritygate.schemas.records import Labels, SampleIndex

SchemaT = TypeVar("SchemaT", bound=BaseModel)

# A verdict's numbers ship. Of its other fields only these do, so a new one stays private until it is listed.
_PUBLIC: dict[type[BaseModel], set[str]] = {
    schema.Verdict: {
        "ran_on",
        "error_on",
        "precision",
        "subject",
        "warnings",
        "notes",
        "runs",
        "resize_effects",
        "accepts",
    },
    schema.Run: {"name", "scope", "ran_on", "options", "outputs", "metrics", "timelines"},
    schema.OutputFigures: {"name", "size", "kind", "checks", "unchecked"},
    schema.Check: {"name"},
    schema.Metric: {"name", "output", "kind", "size", "against", "others", "checks"},
    schema.Score: {"name"},
    schema.Timeline: {"output", "size"},
    schema.ImageEffect: {"step"},
}
_PROSE = {"warnings", "notes", "unchecked"}
_MODEL_SETTINGS = {"checkpoint", "build", "build_args", "prepare", "code", "env", "weights_key", "trust_pickle"}
_MODEL_SETTINGS |= {"trust_remote_code", "tokenizer", "max_samples", "inputs", "outputs", "sizes", "state", "parts"}
_MODEL_SETTINGS |= {"join", "join_args", "ship", "noise_inputs", "export", "gates", "test_vectors"}
_OUTPUT_SETTINGS = {"kind", "axis", "threshold", "boxes", "scores", "box_format", "blank", "metric"}
_OUTPUT_SETTINGS |= {"keypoints", "masks"}
_NODE_NAMES = {"keep_float", "cut"}  # they begin with a slash, and are no paths
_UNMATCHED_LABELS = "Some samples have no label, or some labels no sample. The build's own output names them."


class Publisher:
    """Makes the public form of verdicts and sentences, for a model with those samples and labels."""

    def __init__(self, samples: Iterable[SampleIndex], labels: Labels) -> None:
        self._of_labels, self._names = set(labels.warnings), set[str]()
        for index in samples:
            self._names.update(index.left_out)
            for entry in index.entries:
                self._names.update([entry.label], (one.label for one in entry.members), *entry.files.values())
        cache = os.environ.get("PARITYGATE_CACHE", "/")
        roots = {os.getcwd(), str(Path.home()), tempfile.gettempdir(), sys.prefix, os.path.abspath(cache)} - {"/"}
        self._path = re.compile(rf"(?<![\w./])(?:{'|'.join(map(re.escape, roots))})(?:/[^\s,:;'\")]*[^\s,:;'\").])")

    def sentence(self, text: str) -> str:
        """Sentences are written for the user's terminal, all over the library, so each is checked here."""
        if text in self._of_labels:
            return _UNMATCHED_LABELS
        for name in sorted((name for name in self._names if name and name in text), key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "a sample", text)
        return self._path.sub("(a local path)", text)

    def verdict(self, value: SchemaT) -> SchemaT:
        """A copy of a verdict, or of a piece of one, with only its numbers and its public fields."""
        kept = dict[str, Any]()
        for name, own in value:
            if name in _PROSE:
                kept[name] = list(dict.fromkeys(map(self.sentence, own)))
            elif name in _PUBLIC.get(type(value), ()):
                kept[name] = [self.verdict(one) for one in own] if isinstance(own, list) else own
            elif _are_numbers(own):
                kept[name] = own
            elif type(value).model_fields[name].is_required():
                kept[name] = type(own)()
        return type(value)(**kept)


def _are_numbers(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return all(map(_are_numbers, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, int | float)


def public_model_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those that describe the model. Of the samples and the labels, the manifest holds only hashes."""
    kept = {key: one for key, one in settings.items() if key in _MODEL_SETTINGS}
    if "outputs" in kept:
        kept["outputs"] = {name: one and public_output_settings(one) for name, one in kept["outputs"].items()}
    return without_places(kept)


def public_output_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return without_places({key: one for key, one in settings.items() if key in _OUTPUT_SETTINGS})


def without_places(value: Any, key: str = "") -> Any:
    """Settings with no path that leaves the project, and without the values under `env`, which may be secrets."""
    if isinstance(value, dict):
        return sorted(value) if key == "env" else {name: without_places(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [without_places(item, key) for item in value]
    if not isinstance(value, str) or key in _NODE_NAMES or not value.startswith(("/", "~/", "../")):
        return value
    return "(outside the project)" if key == "code" else PurePath(value).name
