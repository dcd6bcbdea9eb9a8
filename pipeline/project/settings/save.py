"""Writing `quantize` into params.yaml, and leaving the rest of the file as it is."""

import io
import json

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.util import load_yaml_guess_indent

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.files import read_text, write_text
from paritygate.pipeline.project.layout import PARAMS
from paritygate.pipeline.settings.parts import part_name
from paritygate.schemas.params import Quantize


def save_quantize(target: str, part: str, quantize: Quantize) -> None:
    """Sets the `quantize` of the target, or of its `part`. It raises UserError if that would change more."""
    original, text, yaml = PARAMS.read_bytes(), read_text(PARAMS), YAML()
    _, sequence_indent, dash_offset = load_yaml_guess_indent(text)
    yaml.preserve_quotes, yaml.width, yaml.explicit_start = True, 1_000_000, text.startswith("---")
    settings = yaml.load(text)
    step = 2 if settings["targets"].fa.flow_style() else settings["targets"].lc.key(target)[1] - settings.lc.col
    yaml.indent(mapping=step, sequence=sequence_indent, offset=dash_offset or 0)
    entry = CommentedMap(quantize.model_dump())
    entry.fa.set_flow_style()
    expected = json.loads(json.dumps(YAML(typ="safe").load(text)))  # with no two keys sharing a value
    own, plain = settings["targets"][target], expected["targets"][target]
    for key in ["parts", part] if part else []:
        own, plain = own.setdefault(key, CommentedMap()), plain.setdefault(key, {})
    plain["quantize"] = dict(entry)
    if "quantize" in dict(own.non_merged_items()):
        own["quantize"] = entry
    else:  # not last, where it would come after the comments that lead into the next target
        own.insert(max(len(list(own.non_merged_items())) - 1, 0), "quantize", entry)
    yaml.dump(settings, written := io.StringIO())
    if json.loads(json.dumps(YAML(typ="safe").load(written.getvalue()))) != expected:
        raise UserError(
            f"Other targets inherit from {target} through a YAML anchor, so {PARAMS} is left as it is. "
            f"Add this to {part_name(target, part) if part else target} alone: quantize: {quantize.model_dump_json()}"
        )
    newline = "\r\n" if b"\r\n" in original else "\n"
    write_text(PARAMS.resolve(), written.getvalue().replace("\n", newline))
