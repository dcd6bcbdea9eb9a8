"""Working out a model's entry in params.yaml from a Hugging Face folder. This runs in a child process."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.pretrained import (
    CONFIG,
    PROCESSOR,
    default_prompt,
    has_image_processor,
    has_tokenizer,
    loading_options,
    longest_text,
    sentence_config,
    settings_in,
)
from paritygate.pipeline._support.user_code.loading import blaming_user
from paritygate.pipeline.data.decode import read_audio
from paritygate.pipeline.data.features import not_shipped
from paritygate.pipeline.data.input_shapes import array_inputs
from paritygate.pipeline.data.listing import AUDIO_SUFFIXES, files_of_one_input, is_list_file, numbered_lines
from paritygate.pipeline.data.tables import Columns, UnclearColumns
from paritygate.pipeline.data.texts import read_texts
from paritygate.pipeline.model.checkpoints.image_processor import ImageProcessor
from paritygate.pipeline.model.checkpoints.pretrained import load_pretrained
from paritygate.pipeline.model.generation.entry import generation_entry
from paritygate.pipeline.model.generation.parts import can_generate

DEFAULT_TOKENS, DEFAULT_SECONDS = 128, 5  # with no samples to go by
TOKEN_STEP = 16
_TOKEN_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
Entry = dict[str, Any]


def describe_folder(folder: Path, calibration: Path | None, is_trusted: bool, columns: Any = None) -> Entry:
    """`inputs` and `outputs` as their settings, and the `size` for a runtime that needs a fixed one, if any varies.

    `question` asks for `columns`, where a file of text needs them. `note` says how much less than the model a target
    with that `size` takes. `arithmetic` is set for the kinds of model that a phone's fp16 often breaks. A model that
    writes text gets `parts`, `join` and `join_args` too.
    """
    model, config = load_pretrained(folder, is_trusted).eval(), settings_in(folder / CONFIG)
    parameters, options = list(inspect.signature(model.forward).parameters), loading_options(is_trusted)
    generates = can_generate(model)
    is_whisper = generates and config.get("model_type") == "whisper" and "decoder_input_ids" in parameters
    if "decoder_input_ids" in parameters and "pixel_mask" not in parameters and not is_whisper:
        raise UserError(
            f"{folder} is an encoder with a decoder, which runs in a loop. Describe it with `parts` and `join`, "
            "as docs/streams.md does for Whisper."
        )
    # By the model's first input: the function that gives the entry's `inputs`, and an example of them.
    modalities: dict[str, Callable[..., tuple[Entry, Entry]]] = {
        "input_ids": partial(_text, columns),
        "pixel_values": _image,
        **dict.fromkeys(["input_values", "input_features"], _audio),
    }
    if len(found := [name for name in modalities if name in parameters]) != 1:
        raise UserError(
            f"{folder} takes {' and '.join(found) or 'neither text, images nor audio'}. Run `paritygate init` alone, "
            "set `checkpoint` to the folder, and give a `prepare` function that returns the network to ship."
        )
    with blaming_user(f"The tokenizer or processor of {folder} cannot be loaded"):
        entry, example = modalities[found[0]](folder, calibration, parameters, options)
    entry = {"question": None, "note": None, "arithmetic": None} | entry
    if is_whisper or (generates and found == ["input_ids"]):
        inputs = {found[0]: entry["inputs"][found[0]]}
        return entry | {"inputs": inputs} | generation_entry(folder, model, (entry["size"] or {}).get("length", 0))
    with blaming_user(f"{folder} fails on its own inputs"), torch.no_grad():
        returned = model(**example)
    outputs = {name: one for name, one in returned.items() if torch.is_tensor(one)}
    return entry | {"outputs": _outputs(folder, config, outputs, options)}


def _text(
    columns: Any, folder: Path, calibration: Path | None, parameters: list[str], options: Entry
) -> tuple[Entry, Entry]:
    from transformers import AutoTokenizer

    if not has_tokenizer(folder):
        raise UserError(f"{folder} has no tokenizer. Save one into it, with the tokenizer's save_pretrained.")
    tokenizer, question = AutoTokenizer.from_pretrained(folder, **options), None
    names = [name for name in _TOKEN_INPUTS if name in parameters and name in tokenizer.model_input_names]
    if calibration and is_list_file(calibration) and not is_list_file(calibration, has_tokenizer=True):
        try:
            rows = [texts for _, texts in read_texts(calibration, _valid_columns(columns))]
        except UnclearColumns as error:  # a whole line is about as long as any columns of it
            rows, question = [[line, ""] for _, line in numbered_lines(calibration)], str(error)
        cased = str.lower if settings_in(sentence_config(folder)).get("do_lower_case") else str
        prompt = default_prompt(folder) or ""
        lengths = [len(tokenizer(*map(cased, [prompt + first, *rest]))["input_ids"]) for first, *rest in rows]
        length = min(_rounded_up(max(lengths, default=DEFAULT_TOKENS), TOKEN_STEP), longest_text(tokenizer, folder))
    elif calibration and (arrays := array_inputs(calibration)):
        names, length = [name for name in names if name in arrays] or names, next(iter(arrays.values()))[0][-1]
    elif calibration:
        raise UserError(f"{calibration} is no file of text. Give one with a sentence, or a pair of them, on each line.")
    else:
        length = DEFAULT_TOKENS
    length = length if isinstance(length, int) else longest_text(tokenizer, folder)
    example = tokenizer("A short text.", return_tensors="pt")
    inputs = {name: {"shape": [1, "length"], "dtype": "int64"} for name in names}
    entry: Entry = {"inputs": inputs, "size": {"length": length}, "question": question}
    if length < (longest := longest_text(tokenizer, folder)):
        entry["note"] = (
            f"The model takes {longest} tokens, but a target with `size: {{length: {length}}}` refuses more than "
            f"{length}. That holds the samples. Raise it if your texts are longer; each run then takes longer."
        )
    return entry, {name: example[name] for name in names}


def _valid_columns(columns: Any) -> Columns:
    """The `columns` setting, or none if it is malformed. That is reported later, with the other settings."""
    is_valid = isinstance(columns, list | tuple) and all(isinstance(one, str | int) for one in columns)
    return columns[:2] if is_valid else ()


def _image(folder: Path, calibration: Path | None, parameters: list[str], options: Entry) -> tuple[Entry, Entry]:
    if not has_image_processor(folder):
        raise UserError(f"{folder} has no {PROCESSOR}. Save it there, with the processor's save_pretrained.")
    settings = ImageProcessor(folder, options["trust_remote_code"]).settings
    return {"inputs": {"pixel_values": settings}, "size": None}, {"pixel_values": torch.zeros(settings["shape"])}


def _audio(folder: Path, calibration: Path | None, parameters: list[str], options: Entry) -> tuple[Entry, Entry]:
    from transformers import AutoFeatureExtractor

    extract = AutoFeatureExtractor.from_pretrained(folder, **options)
    name = next(one for one in parameters if "input" in one)
    rate = extract.sampling_rate
    files = files_of_one_input(calibration) if calibration else []
    lengths = [len(read_audio(file, rate)) for file in files if file.suffix.lower() in AUDIO_SUFFIXES]
    short, longest = (
        extract(torch.rand(length).numpy(), sampling_rate=rate, return_tensors="pt")[name]
        for length in (rate // 2, _rounded_up(max(lengths, default=DEFAULT_SECONDS * rate), rate))
    )
    pairs = list(zip(short.shape, longest.shape, strict=True))
    inputs = {name: {"shape": [one if one == other else "length" for one, other in pairs]}}
    size = next(({"length": other} for one, other in pairs if one != other), None)
    notes = list(filter(None, [not_shipped(folder)]))
    if size:
        notes.append(
            f"The model takes audio of any length, but a target with `size: {{length: {size['length']}}}` refuses "
            "more. That holds the samples. Raise it if your audio is longer."
        )
    # wav2vec2 and its kin take the waveform itself, and their attention's scores are too large for fp16's digits.
    arithmetic = "fp32" if short.ndim == 2 else None
    return {"inputs": inputs, "size": size, "note": " ".join(notes) or None, "arithmetic": arithmetic}, {name: short}


def _rounded_up(number: int, step: int) -> int:
    return math.ceil(number / step) * step


def _outputs(folder: Path, config: Entry, outputs: dict[str, torch.Tensor], options: Entry) -> Entry:
    """The `outputs` setting: those that an application reads, each with the kind that the model's head implies."""
    head, labels = next(iter(config.get("architectures") or ()), ""), list(config.get("id2label", {}).values())
    names = {"names": (folder / CONFIG).as_posix()} if labels and not str(labels[0]).startswith("LABEL_") else {}
    if "embedding" in outputs:
        return {"embedding": {"kind": "embedding"}}
    if "pred_boxes" in outputs:
        return {"logits": {"kind": "tensor"}, "pred_boxes": {"kind": "detections"} | names}
    if "start_logits" in outputs:
        return {"start_logits": {"kind": "tensor"}, "end_logits": {"kind": "tensor"}}
    if "logits" not in outputs:
        return {next(iter(outputs)): {"kind": "tensor"}}
    if head.endswith("CTC"):
        with blaming_user(f"The tokenizer of {folder} cannot be loaded"):
            return {"logits": {"kind": "sequence"} | _alphabet(folder, config, outputs["logits"].shape[-1], options)}
    if outputs["logits"].ndim == 4:
        return {"logits": {"kind": "mask"} | names}
    if outputs["logits"].shape[-1] == 1:
        return {"logits": {"kind": "ranking"}}
    kinds = {"multi_label_classification": "labels", "regression": "tensor"}
    by_token = {"axis": -1} if outputs["logits"].ndim == 3 else {}
    return {"logits": {"kind": kinds.get(config.get("problem_type", ""), "classes")} | by_token | names}


def _alphabet(folder: Path, config: Entry, classes: int, options: Entry) -> Entry:
    """CTC's `blank`, and as `names` what each class adds to the text. A special token adds nothing."""
    from transformers import AutoTokenizer

    if not has_tokenizer(folder):
        return {"blank": config.get("pad_token_id") or 0}
    tokenizer = AutoTokenizer.from_pretrained(folder, **options)
    # The tokenizer's is the one that decodes, and some folders' config.json states another.
    blank = next(one for one in (tokenizer.pad_token_id, config.get("pad_token_id"), 0) if one is not None)
    special, known = set(tokenizer.all_special_ids), range(min(classes, len(tokenizer)))
    letter = next((one for one in known if one not in special and tokenizer.decode([one]).isalpha()), blank)

    def spelled(*numbers: int) -> str:
        apart = [one for number in numbers for one in (number, blank)]
        return str(tokenizer.decode(apart, clean_up_tokenization_spaces=False)).replace(tokenizer.pad_token or "", "")

    # Between two letters, since a tokenizer strips a space at either end.
    start, end = len(spelled(letter)), len(spelled(letter)) - len(spelled(letter, letter))
    names = [spelled(letter, one, letter)[start : end or None] for one in known]
    names = ["" if one == blank or (one in special and name.strip()) else name for one, name in enumerate(names)]
    return {"blank": blank, "names": names + [""] * (classes - len(names))}
