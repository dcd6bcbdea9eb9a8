"""Working out a model's entry in params.yaml from a Hugging Face folder. This runs in a child process."""

import inspect
import math
from pathlib import Path
from typing import Any

import torch

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.pretrained import (
    CONFIG,
    PROCESSOR,
    has_tokenizer,
    loading_options,
    longest_text,
    settings_in,
)
from paritygate.pipeline._support.user_code.loading import blaming_user
from paritygate.pipeline.data.decode import read_sound
from paritygate.pipeline.data.inference import array_inputs
from paritygate.pipeline.data.listing import SOUND_SUFFIXES, files_of_one_input, is_list_file
from paritygate.pipeline.data.texts import read_texts
from paritygate.pipeline.frontends.checkpoints.pretrained import load_pretrained

USUAL_TOKENS, USUAL_SECONDS = 128, 5  # with no samples to go by
TOKEN_STEP, LONGEST_SIDE = 16, 512
_TOKEN_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}  # by Pillow's numbers
Entry = dict[str, Any]


def describe_folder(folder: Path, calibration: Path | None, is_trusted: bool) -> Entry:
    """`inputs` and `outputs` as their settings, and the `size` for a runtime that needs a fixed one, if any varies."""
    model, config = load_pretrained(folder, is_trusted).eval(), settings_in(folder / CONFIG)
    takes, options = list(inspect.signature(model.forward).parameters), loading_options(is_trusted)
    if "decoder_input_ids" in takes and "pixel_mask" not in takes:
        raise UserError(
            f"{folder} is an encoder with a decoder, which runs in a loop. Describe it with `parts` and `join`, "
            "as docs/streams.md does for Whisper."
        )
    ways = {"input_ids": _text, "pixel_values": _picture, "input_values": _sound, "input_features": _sound}
    if len(found := [name for name in ways if name in takes]) != 1:
        raise UserError(
            f"{folder} takes {' and '.join(found) or 'neither text, pictures nor sound'}. Run `paritygate init` alone, "
            "set `checkpoint` to the folder, and give a `prepare` function that returns the network to ship."
        )
    with blaming_user(f"The tokenizer or processor of {folder} cannot be loaded"):
        entry, example = ways[found[0]](folder, calibration, takes, options)
    with blaming_user(f"{folder} fails on its own inputs"), torch.no_grad():
        returned = model(**example)
    outputs = {name: one for name, one in returned.items() if torch.is_tensor(one)}
    return entry | {"outputs": _outputs(folder, config, outputs)}


def _text(folder: Path, calibration: Path | None, takes: list[str], options: Entry) -> tuple[Entry, Entry]:
    from transformers import AutoTokenizer

    if not has_tokenizer(folder):
        raise UserError(f"{folder} has no tokenizer. Save one into it, with the tokenizer's save_pretrained.")
    tokenizer = AutoTokenizer.from_pretrained(folder, **options)
    names = [name for name in _TOKEN_INPUTS if name in takes and name in tokenizer.model_input_names]
    if calibration and is_list_file(calibration) and not is_list_file(calibration, has_tokenizer=True):
        lengths = [len(tokenizer(*texts)["input_ids"]) for _, texts in read_texts(calibration)]
        length = min(_rounded_up(max(lengths, default=USUAL_TOKENS), TOKEN_STEP), longest_text(tokenizer, folder))
    elif calibration and (arrays := array_inputs(calibration)):
        names, length = [name for name in names if name in arrays] or names, next(iter(arrays.values()))[0][-1]
    elif calibration:
        raise UserError(f"{calibration} is no file of text. Give one with a sentence, or a pair of them, on each line.")
    else:
        length = USUAL_TOKENS
    length = length if isinstance(length, int) else longest_text(tokenizer, folder)
    example = tokenizer("A short text.", return_tensors="pt")
    inputs = {name: {"shape": [1, "length"], "dtype": "int64"} for name in names}
    return {"inputs": inputs, "size": {"length": length}}, {name: example[name] for name in names}


def _picture(folder: Path, calibration: Path | None, takes: list[str], options: Entry) -> tuple[Entry, Entry]:
    from transformers import AutoImageProcessor

    if timm := settings_in(folder / CONFIG).get("pretrained_cfg"):
        recipe = {"resize": "center_crop", "crop_fraction": timm["crop_pct"], "interpolation": timm["interpolation"]}
        recipe = {"interpolation": timm["interpolation"]} if timm.get("crop_mode") == "squash" else recipe
        shape, recipe = [1, *timm["input_size"]], recipe | {"mean": timm["mean"], "std": timm["std"]}
    elif not (folder / PROCESSOR).is_file():
        raise UserError(f"{folder} has no {PROCESSOR}. Save it there, with the processor's save_pretrained.")
    else:
        (height, width), recipe = _recipe(AutoImageProcessor.from_pretrained(folder, **options).to_dict(), folder)
        shape = [1, settings_in(folder / CONFIG).get("num_channels", 3), height, width]
    inputs = {"pixel_values": {"shape": shape, "preprocess": recipe}}
    return {"inputs": inputs, "size": None}, {"pixel_values": torch.zeros(shape)}


def _recipe(own: Entry, folder: Path) -> tuple[tuple[int, int], Entry]:
    """The height and width, and the steps of an image processor with those settings."""
    size = {key: value for key, value in (own.get("size") or {}).items() if value}
    crop = own.get("crop_size") if own.get("do_center_crop") else None
    side, recipe = size.get("shortest_edge") or size.get("height"), Entry()
    side = side or settings_in(folder / CONFIG).get("image_size") or size.get("longest_edge") or 224
    if crop:
        lengths = crop["height"], crop["width"]
        recipe = {"resize": "center_crop", "crop_fraction": min(math.floor(lengths[0] / side * 1e6) / 1e6, 1)}
    elif "height" in size:
        lengths = size["height"], size["width"]
    elif own.get("crop_pct") and side < 384:  # ConvNeXt's, which ResNets use too
        lengths, recipe = (side, side), {"resize": "center_crop", "crop_fraction": own["crop_pct"]}
    else:  # a detector keeps each photo's proportions, and a runtime wants one shape
        lengths = (min(side, LONGEST_SIDE),) * 2
    recipe["interpolation"] = _FILTERS.get(int(own.get("resample", 2)), "bilinear")
    recipe |= {"color": "bgr"} if own.get("do_flip_channel_order") else {}
    divide = round(1 / own["rescale_factor"], 6) if own.get("do_rescale") else 1
    recipe |= {} if divide == 255 else {"divide": divide}
    if own.get("do_normalize"):
        recipe |= {"mean": own["image_mean"], "std": own["image_std"]}
    return lengths, recipe


def _sound(folder: Path, calibration: Path | None, takes: list[str], options: Entry) -> tuple[Entry, Entry]:
    from transformers import AutoFeatureExtractor

    extract, name = (
        AutoFeatureExtractor.from_pretrained(folder, **options),
        next(one for one in takes if "input" in one),
    )
    rate = extract.sampling_rate
    files = files_of_one_input(calibration) if calibration else []
    lengths = [len(read_sound(file, rate)) for file in files if file.suffix.lower() in SOUND_SUFFIXES]
    short, longest = (
        extract(torch.rand(length).numpy(), sampling_rate=rate, return_tensors="pt")[name]
        for length in (rate // 2, _rounded_up(max(lengths, default=USUAL_SECONDS * rate), rate))
    )
    pairs = list(zip(short.shape, longest.shape, strict=True))
    inputs = {name: {"shape": [one if one == other else "length" for one, other in pairs]}}
    return {"inputs": inputs, "size": next(({"length": other} for one, other in pairs if one != other), None)}, {
        name: short
    }


def _rounded_up(number: int, step: int) -> int:
    return math.ceil(number / step) * step


def _outputs(folder: Path, config: Entry, outputs: dict[str, torch.Tensor]) -> Entry:
    """Those that an application reads, each with the kind that the model's head implies."""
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
        alphabet = {"names": (folder / "vocab.json").as_posix()} if (folder / "vocab.json").is_file() else {}
        return {"logits": {"kind": "sequence", "blank": config.get("pad_token_id") or 0} | alphabet}
    if outputs["logits"].ndim == 4:
        return {"logits": {"kind": "mask"} | names}
    if outputs["logits"].shape[-1] == 1:
        return {"logits": {"kind": "ranking"}}
    kinds = {"multi_label_classification": "labels", "regression": "tensor"}
    return {"logits": {"kind": kinds.get(config.get("problem_type", ""), "classes")} | names}
