"""A Hugging Face folder as a module: the class that its configuration names, with any sentence-transformers head."""

import re
from pathlib import Path
from typing import Any

import torch

from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline._support.pretrained import CONFIG, loading_options, require_loadable, settings_in, weight_files
from paritygate.pipeline._support.user_code.loading import blaming_user

_POOLINGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}
_FOR_TRAINING = ("masked_spec_embed", "mask_token")  # which published folders often leave out
_BELOW_ANY_STATE = 1e4  # and within fp16


def load_pretrained(folder: Path, is_trusted: bool) -> torch.nn.Module:
    """In float32, with every weight that it needs. Nothing is fetched, and only a trusted folder's code runs."""
    require_loadable(folder, is_trusted)
    import transformers

    options = loading_options(is_trusted)
    with blaming_user(f"{folder} cannot be loaded by transformers {transformers.__version__}"):
        config = transformers.AutoConfig.from_pretrained(folder, **options)
        config.use_cache = False
        model, loading = _class_of(config).from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **options,
        )
    steps = [one for one in settings_in(folder / "modules.json") if not one["type"].endswith("Transformer")]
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
    return _SentenceEncoder(model, folder, steps) if steps else model


def _class_of(config: Any) -> Any:
    import transformers

    name = next(iter(config.architectures or ()), "")
    own = [key for key, code in getattr(config, "auto_map", {}).items() if key.startswith("AutoModel") and name in code]
    usual = "AutoModelForImageClassification" if config.model_type == "timm_wrapper" else "AutoModel"
    return getattr(transformers, next(iter(own), name or usual))


class _SentenceEncoder(torch.nn.Module):
    """The pooling, dense layers and normalisation that a sentence-transformers folder lists after its transformer."""

    def __init__(self, transformer: torch.nn.Module, folder: Path, steps: list[dict[str, str]]) -> None:
        super().__init__()
        self.transformer, self.head, self.pooling, self.normalizes = transformer, torch.nn.Sequential(), [], False
        for step in steps:
            kind, own = step["type"].rpartition(".")[2], settings_in(folder / step["path"] / CONFIG)
            if kind == "Pooling":
                self.pooling = _pooling(own, folder / step["path"])
            elif kind == "Dense" and not self.normalizes:
                self.head.extend(_dense(own, folder / step["path"]))
            elif kind == "Normalize":
                self.normalizes = True
            else:
                raise UserError(f"{folder} has a module {kind}. Give its model.safetensors, and a `build` of your own.")

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor | None = None
    ) -> dict[str, torch.Tensor]:
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        states = self.transformer(input_ids=input_ids, attention_mask=attention_mask, **types).last_hidden_state
        mask = attention_mask.unsqueeze(-1).float()
        ways = {
            "cls": lambda: states[:, 0],
            "mean": lambda: (states * mask).sum(1) / mask.sum(1).clamp(min=1),
            "max": lambda: (states + (mask - 1) * _BELOW_ANY_STATE).amax(1),
        }
        pooled = [ways[way]() for way in self.pooling]
        embedding = self.head(torch.cat(pooled, 1) if pooled[1:] else pooled[0])
        return {"embedding": torch.nn.functional.normalize(embedding) if self.normalizes else embedding}


def _pooling(settings: dict[str, Any], folder: Path) -> list[str]:
    switched_on = [key.removeprefix("pooling_mode_") for key, on in settings.items() if "pooling_mode_" in key and on]
    stated = settings.get("pooling_mode") or [_POOLINGS.get(key, key) for key in switched_on]
    ways = [stated] if isinstance(stated, str) else list(stated)
    if not ways or not set(ways) <= set(_POOLINGS.values()):
        raise UserError(
            f"{folder / CONFIG} names {some(ways) or 'no'} pooling, and paritygate has cls, mean and max. "
            "Fetch the whole folder, or give its model.safetensors and a `build` of your own."
        )
    return ways if settings.get("pooling_mode") else sorted(ways)


def _dense(settings: dict[str, Any], folder: Path) -> list[torch.nn.Module]:
    from safetensors.torch import load_file

    with blaming_user(f"{folder} cannot be loaded as a dense layer"):
        linear = torch.nn.Linear(settings["in_features"], settings["out_features"], settings.get("bias", True))
        file = weight_files(folder)[0]
        weights = load_file(file) if file.suffix == ".safetensors" else torch.load(file, "cpu", weights_only=True)
        linear.load_state_dict({key.removeprefix("linear."): one for key, one in weights.items()})
        return [linear, getattr(torch.nn, settings["activation_function"].rpartition(".")[2])()]
