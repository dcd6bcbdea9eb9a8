"""What sentence-transformers computes after a folder's transformer, in operators that every runtime has."""

import re
from pathlib import Path
from typing import Any

import torch

from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline._support.pretrained import (
    CONFIG,
    SENTENCE_MODEL,
    default_prompt,
    has_tokenizer,
    sentence_config,
    settings_in,
    weight_files,
)
from paritygate.pipeline._support.user_code.loading import blaming_user

_POOLINGS = {  # by their keys in older folders, in the order in which the library joins them
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_ON_THE_EMBEDDING = dict.fromkeys(["module_input_name", "module_output_name"], "sentence_embedding")
_PLAIN_TEXT = {"text": {"method": "forward", "method_output_name": "last_hidden_state"}}
# For each module, the keys that are followed or that change nothing, and those that must have one value.
_KEYS: dict[str, tuple[set[str], dict[str, Any]]] = {
    "Transformer": (
        {"max_seq_length", "do_lower_case", "unpad_inputs", "query_length", "document_length"},
        {
            "transformer_task": "feature-extraction",
            "modality_config": _PLAIN_TEXT,
            "module_output_name": "token_embeddings",
        },
    ),
    "Pooling": ({*_POOLINGS, "pooling_mode", "include_prompt", "embedding_dimension", "word_embedding_dimension"}, {}),
    "Dense": ({"in_features", "out_features", "bias", "activation_function", "use_residual"}, _ON_THE_EMBEDDING),
    "Normalize": (set(), _ON_THE_EMBEDDING),
    "LayerNorm": ({"dimension"}, {}),
    "Dropout": ({"dropout"}, {}),
}
_MASK_PENALTY = 1e4  # more than any hidden state, and within fp16's range
_FIX = "Give the folder's model.safetensors as `checkpoint`, with a `build` of your own."
Step = tuple[str, Path, dict[str, Any]]  # a module's kind, its folder and its settings


def sentence_steps(folder: Path) -> list[Step]:
    """The modules after the transformer, if any. It raises UserError for a module or key that would be ignored."""
    listing, steps = folder / "modules.json", list[Step]()
    with blaming_user(f"{listing} cannot be read"):
        modules = [(str(one["type"]), folder / one["path"]) for one in settings_in(listing)]
    for at, (name, path) in enumerate(modules):
        found = re.fullmatch(r"(?:sentence_transformers[\w.]*|models)\.(\w+)", name)
        expected = [["Transformer"], ["Pooling"]][at] if at < 2 else list(_KEYS)[2:]
        if not found or found[1] not in expected or (path != folder and not at):
            raise UserError(
                f"{listing} has the module {name}, where paritygate computes {some(expected)} of "
                f"sentence-transformers. {_FIX}"
            )
        file = path / CONFIG if at else sentence_config(folder)
        settings, (free, fixed) = settings_in(file), _KEYS[found[1]]
        for key, value in settings.items() if modules[1:] else ():
            if value and key not in free and value != fixed.get(key):
                raise UserError(f"{file} sets `{key}` to {value}, which paritygate does not compute. {_FIX}")
        steps.append((found[1], path, settings))
    return steps[1:]


class SentenceEncoder(torch.nn.Module):
    """From tokens to the embedding that `SentenceTransformer(folder).encode` gives."""

    def __init__(self, transformer: torch.nn.Module, folder: Path, steps: list[Step], options: dict[str, Any]) -> None:
        from transformers import AutoTokenizer

        super().__init__()
        (_, path, pooling), *others = steps
        self.transformer, self.pooling = transformer, _pooling(pooling, path)
        self.head = torch.nn.Sequential(*(_layer(*step) for step in others))
        self.dimensions = settings_in(folder / SENTENCE_MODEL).get("truncate_dim")
        self.skipped, self.pads_left = 0, False  # the tokens of a prompt that is not pooled
        if has_tokenizer(folder):
            with blaming_user(f"The tokenizer of {folder} cannot be loaded"):
                tokenizer = AutoTokenizer.from_pretrained(folder, **options)
            self.pads_left = tokenizer.padding_side == "left"
            if (prompt := default_prompt(folder)) and not pooling.get("include_prompt", True):
                is_lowered = settings_in(sentence_config(folder)).get("do_lower_case")
                ids = tokenizer(prompt.lower() if is_lowered else prompt)["input_ids"]
                self.skipped = len(ids) - (ids[-1] in tokenizer.all_special_ids)

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor | None = None
    ) -> dict[str, torch.Tensor]:
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        states = self.transformer(input_ids=input_ids, attention_mask=attention_mask, **types).last_hidden_state
        pooled = [self._pooled(mode, states, attention_mask.unsqueeze(-1).float()) for mode in self.pooling]
        embedding = self.head(torch.cat(pooled, 1) if pooled[1:] else pooled[0])
        return {"embedding": embedding[:, : self.dimensions] if self.dimensions else embedding}

    def _pooled(self, mode: str, states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        def after(count: Any) -> torch.Tensor:
            """1 for the text's tokens that follow the first `count`, and 0 for all else."""
            return mask * (mask.cumsum(1) - count).clamp(0, 1)

        kept = after(self.skipped) if self.skipped else mask
        if mode == "cls":
            is_first = not self.skipped and not self.pads_left
            return states[:, 0] if is_first else (states * (kept - after(self.skipped + 1))).sum(1)
        if mode == "lasttoken":
            return (states * kept * after(mask.sum(1, keepdim=True) - 1)).sum(1)
        if mode == "max":
            return (states + (kept - 1) * _MASK_PENALTY).amax(1)
        if mode == "weightedmean":  # the weights are made small first, or their sum would overflow fp16
            weights = kept * mask.cumsum(1) / mask.sum(1, keepdim=True).clamp(min=1)
            return (states * weights).sum(1) / weights.sum(1).clamp(min=1)
        count = kept.sum(1).clamp(min=1)
        return (states * kept).sum(1) / (count if mode == "mean" else count.sqrt())


class _Normalize(torch.nn.Module):
    def forward(self, embedding: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.normalize(embedding)


class _Dense(torch.nn.Module):
    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        sizes, name = (settings["in_features"], settings["out_features"]), settings.get("activation_function")
        if name and not name.startswith("torch.nn."):
            raise ValueError(f"its `activation_function`, {name}, is not one of torch.nn")
        self.linear = torch.nn.Linear(*sizes, settings.get("bias", True))
        self.activation = getattr(torch.nn, (name or "Tanh").rpartition(".")[2])()
        self.residual: torch.nn.Module | None = None
        if settings.get("use_residual"):
            self.residual = torch.nn.Identity() if sizes[0] == sizes[1] else torch.nn.Linear(*sizes, bias=False)

    def forward(self, embedding: torch.Tensor) -> torch.Tensor:
        result = self.activation(self.linear(embedding))
        return result if self.residual is None else result + self.residual(embedding)


def _layer(kind: str, folder: Path, settings: dict[str, Any]) -> torch.nn.Module:
    from safetensors.torch import load_file

    if kind in ("Normalize", "Dropout"):
        return _Normalize() if kind == "Normalize" else torch.nn.Identity()
    with blaming_user(f"{folder} cannot be loaded as a {kind} module"):
        layer = _Dense(settings) if kind == "Dense" else torch.nn.Sequential()
        if kind == "LayerNorm":
            layer.add_module("norm", torch.nn.LayerNorm(settings["dimension"]))
        file = weight_files(folder)[0]
        weights = load_file(file) if file.suffix == ".safetensors" else torch.load(file, "cpu", weights_only=True)
        layer.load_state_dict({key.replace("activation_function.", "activation."): one for key, one in weights.items()})
        return layer


def _pooling(settings: dict[str, Any], folder: Path) -> list[str]:
    stated = settings.get("pooling_mode") or [mode for key, mode in _POOLINGS.items() if settings.get(key)] or "mean"
    modes = [stated] if isinstance(stated, str) else list(stated)
    if not settings:
        raise UserError(f"{folder / CONFIG} is missing, so the pooling is not known. Fetch the whole folder.")
    if not set(modes) <= set(_POOLINGS.values()):
        raise UserError(f"{folder / CONFIG} sets `pooling_mode` to {some(modes)}, which is not known. {_FIX}")
    return modes
