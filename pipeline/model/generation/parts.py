"""A Hugging Face decoder as the part that `runtime/generation.py` calls. Each class changes the model it is given."""

import inspect
from typing import Any

import torch
from torch import Tensor

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.runtime.generation import MASKED


class Decoder(torch.nn.Module):
    """One step of a causal language model. The cache has the keys of the first layer, its values, and so on."""

    def __init__(self, model: Any, *, context: int, fixed_cache: bool = False) -> None:
        super().__init__()
        if not can_generate(model):
            raise UserError(
                f"paritygate's decoder is for a Hugging Face model that generates, not {type(model).__name__}."
            )
        self.model, self._is_fixed = model, fixed_cache
        self._cache_name = cache_name(model)
        model.set_attn_implementation("eager")  # the others choose their mask by the length, which a trace would freeze
        head = model.get_output_embeddings()
        is_tied = head.weight is model.get_input_embeddings().weight
        for parent in list(model.modules()):
            for name, child in parent.named_children():
                if child is head:
                    setattr(parent, name, _LastTokenHead(head, is_tied))
                elif type(child).__name__.endswith("RotaryEmbedding"):
                    setattr(parent, name, _RotaryTable(child, context))

    def forward(self, tokens: Tensor, positions: Tensor, mask: Tensor, past: Tensor) -> dict[str, Tensor]:
        cache = _Cache(past)
        given = {"attention_mask": self._whole_mask(positions, mask), self._cache_name: cache.own}
        logits = self.model(input_ids=tokens, position_ids=positions, use_cache=True, **given).logits
        return {"logits": logits[0], "present": cache.present()}

    def _whole_mask(self, positions: Tensor, mask: Tensor) -> Tensor:
        """Over the cache and then the new tokens, none of which may see a later one."""
        if self._is_fixed:
            return torch.cat([mask, torch.zeros(1, 1, 1, 1)], 3)
        later = (positions[:, None, None, :] > positions[:, None, :, None]).float() * MASKED
        return torch.cat([mask.expand(1, 1, positions.shape[1], -1), later], 3)


class WhisperEncoder(torch.nn.Module):
    """Gives the keys and values that each layer of the decoder attends to, so that they are computed only once."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        hidden = self.model.model.encoder(features).last_hidden_state
        layers = [layer.encoder_attn for layer in self.model.model.decoder.layers]
        heard = torch.cat([project(hidden) for one in layers for project in (one.k_proj, one.v_proj)])
        return {"heard": heard.unflatten(2, (layers[0].num_heads, layers[0].head_dim)).transpose(1, 2)}


class WhisperDecoder(Decoder):
    def forward(  # type: ignore[override]
        self, tokens: Tensor, positions: Tensor, mask: Tensor, past: Tensor, heard: Tensor
    ) -> dict[str, Tensor]:
        from transformers import DynamicCache, EncoderDecoderCache

        cache = _Cache(past)
        logits = self.model(
            decoder_input_ids=tokens,
            decoder_position_ids=positions,
            decoder_attention_mask=self._whole_mask(positions, mask),
            encoder_outputs=(heard[0],),  # unread, since the cache holds what is made of them
            use_cache=True,
            **{self._cache_name: EncoderDecoderCache(cache.own, DynamicCache(_by_layer(heard)))},
        ).logits
        return {"logits": logits[0], "present": cache.present()}


def can_generate(model: Any) -> bool:
    return hasattr(model, "can_generate") and bool(model.can_generate())


def cache_name(model: Any) -> str:
    """The keyword by which it takes its cache, which transformers has changed."""
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"


def _by_layer(stacked: Tensor) -> list[tuple[Tensor, Tensor]]:
    halves = stacked.split(1)
    return list(zip(halves[::2], halves[1::2], strict=True))


class _Cache:
    """transformers' cache around `past`, as `own`. It notes what each layer adds."""

    def __init__(self, past: Tensor) -> None:
        from transformers import DynamicCache

        self.own: Any = DynamicCache(_by_layer(past))
        self._added: dict[int, tuple[Tensor, Tensor]] = {}
        update = self.own.update

        def noting(keys: Tensor, values: Tensor, layer: int, *more: Any, **keywords: Any) -> Any:
            self._added[layer] = keys, values
            return update(keys, values, layer, *more, **keywords)

        self.own.update = noting

    def present(self) -> Tensor:
        return torch.cat([half for layer in sorted(self._added) for half in self._added[layer]])


class _LastTokenHead(torch.nn.Module):
    """The logits of the last token only."""

    def __init__(self, head: torch.nn.Linear, is_tied: bool) -> None:
        super().__init__()
        self.weight, self.bias, self._is_tied = head.weight, head.bias, is_tied

    def forward(self, hidden: Tensor) -> Tensor:
        last = hidden[:, -1]
        if not self._is_tied:
            return torch.nn.functional.linear(last, self.weight, self.bias)[None]
        # With the table on the right, exporters and converters store a transposed copy of it.
        logits = (self.weight @ last.reshape(-1, 1)).reshape(1, 1, -1)
        return logits if self.bias is None else logits + self.bias


class _RotaryTable(torch.nn.Module):
    """Rotary embeddings that are looked up. Computed in fp16, their angles are wrong after a few hundred tokens."""

    def __init__(self, rotary: Any, context: int) -> None:
        super().__init__()
        # Some models have an embedding for each type of layer.
        by_type = "layer_type" in inspect.signature(rotary.forward).parameters
        self._types = sorted(set(rotary.config.layer_types)) if by_type else [None]
        self.tables = torch.nn.ModuleList(
            torch.nn.ModuleList(
                torch.nn.Embedding.from_pretrained(table[0])
                for table in rotary(torch.zeros(1), torch.arange(context)[None], *filter(None, [one]))
            )
            for one in self._types
        )

    def forward(self, _: Tensor, position_ids: Tensor, layer_type: str | None = None) -> tuple[Tensor, ...]:
        tables: Any = self.tables[self._types.index(layer_type)]
        return tuple(table(position_ids) for table in tables)
