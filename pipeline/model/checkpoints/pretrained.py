"""A Hugging Face folder as a module: the class that its configuration names, with any sentence-transformers head."""

import re
from pathlib import Path
from typing import Any

import torch

from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline._support.pretrained import CONFIG, loading_options, require_loadable
from paritygate.pipeline._support.user_code.loading import blaming_user
from paritygate.pipeline.model.checkpoints.sentence_encoder import SentenceEncoder, sentence_steps

_FOR_TRAINING = ("masked_spec_embed", "mask_token")  # which published folders often leave out


def load_pretrained(folder: Path, is_trusted: bool) -> torch.nn.Module:
    """The folder's model in float32, loaded strictly. Nothing is fetched, and only a trusted folder's code runs."""
    require_loadable(folder, is_trusted)
    import transformers

    options, steps = loading_options(is_trusted), sentence_steps(folder)
    with blaming_user(f"{folder} cannot be loaded by transformers {transformers.__version__}"):
        config = transformers.AutoConfig.from_pretrained(folder, **options)
        config.use_cache = False
        model, loading = _class_of(config, bool(steps)).from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **options,
        )
    unread = (*_FOR_TRAINING, *(["pooler.dense.weight", "pooler.dense.bias"] if steps else []))
    wrong = {
        "lacks": sorted(key for key in loading["missing_keys"] if not key.endswith(unread)),
        "has other shapes for": sorted(key for key, *_ in loading["mismatched_keys"]),
        # The heads of other tasks are often there too. A layer of a stack is no head.
        "has no place for": sorted(key for key in loading["unexpected_keys"] if re.search(r"\.\d+\..*weight$", key)),
    }
    for fault, keys in wrong.items():
        if keys:
            raise UserError(
                f"{folder} {fault} {some(keys, 3)}, as the {type(model).__name__} that its {CONFIG} describes. "
                "Save the trained model again with save_pretrained."
            )
    return SentenceEncoder(model, folder, steps, options) if steps else model


def _class_of(config: Any, is_headless: bool) -> Any:
    import transformers

    name = next(iter(config.architectures or ()), "")
    if is_headless and not name.endswith("EncoderModel"):  # as sentence-transformers loads it, whatever head is named
        return transformers.AutoModel
    own = [key for key, code in getattr(config, "auto_map", {}).items() if key.startswith("AutoModel") and name in code]
    usual = "AutoModelForImageClassification" if config.model_type == "timm_wrapper" else "AutoModel"
    return getattr(transformers, next(iter(own), name or usual))
