"""What can be seen of a Hugging Face folder without transformers, and without running any of its code."""

import json
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.extras import require_extra
from paritygate.pipeline._support.files import read_text, walk

CONFIG, PROCESSOR = "config.json", "preprocessor_config.json"
PROCESSORS = "processor_config.json"  # where transformers 5 keeps the settings of a whole processor's parts
SENTENCE_MODEL = "config_sentence_transformers.json"
FEATURES = ("input_features", "input_values")  # the inputs that a feature extractor makes from audio
MAX_TOKENS = 8192  # of a sample, where the model states no limit
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.txt", "vocab.json", "spiece.model")
_WEIGHTS = (".safetensors", ".bin")
_FOR_OTHER_TOOLS = (".h5", ".msgpack", ".ot", ".onnx", ".gguf", ".tflite")


def is_pretrained(path: Path) -> bool:
    return (path / CONFIG).is_file()


def has_tokenizer(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _TOKENIZER_FILES)


def settings_in(path: Path) -> Any:
    """The contents of a JSON file in the folder, or an empty dict if it is not there."""
    try:
        return json.loads(read_text(path)) if path.is_file() else {}
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not JSON ({error}). Fetch or save the folder again.") from None


def longest_text(tokenizer: Any, folder: Path) -> int:
    """The most tokens that the folder's model takes, given its loaded tokenizer."""
    own = settings_in(sentence_config(folder)).get("max_seq_length") or tokenizer.model_max_length
    stated = [own, settings_in(folder / CONFIG).get("max_position_embeddings")]
    return int(min([MAX_TOKENS, *(one for one in stated if one and one > 0)]))


def sentence_config(folder: Path) -> Path:
    """The file with sentence-transformers' settings for the transformer. Early folders name it after the network."""
    return min(folder.glob("sentence_*_config.json"), default=folder / "sentence_bert_config.json")


def default_prompt(folder: Path) -> str | None:
    """What sentence-transformers puts in front of every text."""
    settings = settings_in(folder / SENTENCE_MODEL)
    prompts, name = settings.get("prompts") or {}, settings.get("default_prompt_name")
    if name and name not in (*prompts, "query", "document"):  # the library adds those two, empty
        raise UserError(f"{folder / SENTENCE_MODEL}: `default_prompt_name` is {name}, which `prompts` lacks. Add it.")
    return prompts.get(name) or None


def has_image_processor(folder: Path) -> bool:
    """timm's folders keep theirs in config.json."""
    return is_pretrained(folder) and (
        "image_processor" in settings_in(folder / PROCESSORS)
        or "pretrained_cfg" in settings_in(folder / CONFIG)
        or ((folder / PROCESSOR).is_file() and "sampling_rate" not in settings_in(folder / PROCESSOR))
    )


def audio_settings(folder: Path) -> Any:
    """The feature extractor's settings, from the file that transformers prefers. Empty if there are none."""
    nested = settings_in(folder / PROCESSORS)
    return nested.get("feature_extractor") or nested.get("audio_processor") or settings_in(folder / PROCESSOR)


def computes_positions(folder: Path) -> bool:
    """Whether the model has logarithmic position buckets, as MPNet does. Only a fixed size keeps those exact."""
    return any("bucket" in key and value for key, value in settings_in(folder / CONFIG).items())


def folder_files(folder: Path, with_weights: bool = True) -> list[Path]:
    """The files that transformers may read."""
    files = walk(folder, lambda inner: not inner.name.startswith((".", "__pycache__")))
    left_out = _FOR_OTHER_TOOLS + (() if with_weights else _WEIGHTS)
    return [file for file in files if not file.name.startswith(".") and file.suffix not in left_out]


def weight_files(folder: Path) -> list[Path]:
    """The files of the model's weights, in the format that transformers would choose."""
    found = ([*folder.glob(pattern)] for pattern in ("model*.safetensors", "pytorch_model*.bin"))
    return sorted(next(filter(None, found), []))


def loading_options(is_trusted: bool) -> dict[str, Any]:
    """For every `from_pretrained`: nothing is fetched, and only a trusted folder's code runs."""
    return {"local_files_only": True, "trust_remote_code": is_trusted}


def require_loadable(folder: Path, is_trusted: bool, consent: str = "set trust_remote_code: true") -> None:
    """Raises an error if transformers is missing, or if the folder asks for its own code and is not trusted."""
    require_extra("huggingface", str(folder))
    for name in CONFIG, "tokenizer_config.json", PROCESSOR, PROCESSORS, SENTENCE_MODEL:
        if not isinstance(settings := settings_in(folder / name), dict):
            raise UserError(f"{folder / name} holds no settings. Fetch or save the folder again.")
        if settings.get("auto_map") and not is_trusted:
            raise UserError(
                f"{folder / name} asks for code of its own, which would run on loading. "
                f"If you trust where it came from, {consent}."
            )
