"""Holding paritygate's parts against the model's own forward pass, which has no cache.

The reference runs those parts too, so no gate could see that they do not suit a model.
"""

from collections.abc import Callable
from typing import Any

import torch

from paritygate.pipeline._support.arrays import rms
from paritygate.pipeline.model.generation.parts import Decoder, WhisperDecoder, WhisperEncoder, cache_name
from paritygate.pipeline.runtime.generation import Decoding
from paritygate.schemas.generation import Generation

TOLERANCE = 2e-3  # of the logits' deviation
SHORT, STEPS = 6, 3  # the tokens of a short text, and those of any text that are fed one by one
# The settings past which a model's attention or positions change, in a way that the cache does not follow.
_LIMITS = ("max_position_embeddings", "max_target_positions", "original_max_position_embeddings")
_WINDOWS = ("sliding_window", "window_size", "attention_chunk_size")


class OtherCache(ValueError):
    """The model keeps something other than keys and values between tokens."""


def longest_context(model: Any) -> int | None:
    """The most tokens that the model's settings allow, if they state a limit."""
    rope = getattr(model.config, "rope_parameters", None) or {}
    stated = [getattr(model.config, key, None) for key in _LIMITS + _WINDOWS]
    stated += [rope.get(_LIMITS[-1])] * (rope.get("rope_type") == "longrope")
    return min((one for one in stated if isinstance(one, int) and one > 0), default=None)


@torch.no_grad()
def cache_shape(model: Any) -> list[int]:
    """It raises OtherCache unless every layer caches keys and values of one shape."""
    returned = _own_forward(model, torch.zeros(1, 2, dtype=torch.long), _features(model), use_cache=True)
    cache = returned.get(cache_name(model))
    layers = getattr(getattr(cache, "self_attention_cache", cache), "layers", [])
    halves = [getattr(layer, name, None) for layer in layers for name in ("keys", "values")]
    shapes = {tuple(half.shape) if isinstance(half, torch.Tensor) else () for half in halves}
    if len(shapes) != 1 or len(shape := shapes.pop()) != 4:
        raise OtherCache("its layers do not all cache keys and values of one shape")
    return [len(halves), shape[1], shape[3]]


@torch.no_grad()
def difference_from_own(model: Any, settings: Generation) -> str | None:
    """How the parts differ from the model, on a short text and on one that fills the context. It changes the model."""
    if (own := cache_shape(model)) != settings.cache_shape:
        return f"its `cache_shape` is {own}"
    if (longest := longest_context(model)) and settings.context > longest:
        return f"its `context` can be {longest} at most"
    seeded, features = torch.Generator().manual_seed(0), _features(model)
    tokens = torch.randint(len(model.get_input_embeddings().weight), (1, settings.context - 1), generator=seeded)
    model.set_attn_implementation("eager")
    expected = {
        count: _own_forward(model, tokens[:, :count], features).logits[0, -STEPS:].clone()
        for count in (SHORT, tokens.shape[1])
    }
    heard = [] if features is None else list(WhisperEncoder(model)(features).values())
    part = (WhisperDecoder if heard else Decoder)(model, context=settings.context)
    for count, logits in expected.items():
        # A long text would take too long token by token.
        is_fixed = settings.fixed_cache and count == SHORT
        decoding = Decoding(_on_arrays(part, heard), settings.cache_shape, settings.context, is_fixed)
        text, first = tokens[0, :count].tolist(), count - STEPS + 1
        for piece, wanted in zip([text[:first], *([one] for one in text[first:])], logits.numpy(), strict=True):
            if not rms(decoding.feed(piece) - wanted) <= TOLERANCE * wanted.std():
                return f"with the cache, its logits differ from its own after {decoding.count} tokens"
    return None


def _features(model: Any) -> torch.Tensor | None:
    """A made-up spectrogram, for Whisper."""
    if not model.config.is_encoder_decoder:
        return None
    shape = 1, model.config.num_mel_bins, 2 * model.config.max_source_positions
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)) / 2


def _own_forward(model: Any, tokens: torch.Tensor, features: torch.Tensor | None, use_cache: bool = False) -> Any:
    given = {"input_ids": tokens} if features is None else {"input_features": features, "decoder_input_ids": tokens}
    return model(**given, use_cache=use_cache)


def _on_arrays(part: torch.nn.Module, more: list[torch.Tensor]) -> Callable[..., Any]:
    return lambda *arrays: [one.numpy() for one in part(*map(torch.tensor, arrays), *more).values()]
