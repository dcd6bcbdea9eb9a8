"""The `join` functions that paritygate supplies: greedy decoding with a key-value cache.

The decoder takes `tokens` and their `positions`, a `mask` over the cache, and the cache as `past`. It gives the
`logits` of the next token, and as `present` the keys and values of the tokens that it took.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .contract import Refused

MASKED = -1e4  # fp16 holds it


class Decoding:
    """One text's cache. `cache_shape` is twice the layers, the heads, and the values in a head.

    With `fixed_cache` every call has the same shapes: one token, and a cache with room for all before it.
    """

    def __init__(self, decoder: Any, cache_shape: list[int], context: int, fixed_cache: bool = False) -> None:
        self.decoder, self.context, self.is_fixed, self.count = decoder, context, fixed_cache, 0
        self.cache = np.zeros([*cache_shape[:2], context, cache_shape[2]], np.float32)

    def feed(self, tokens: list[int]) -> Any:
        """Appends the tokens to the text, and returns the logits of the one that follows."""
        for piece in [[token] for token in tokens] if self.is_fixed else [tokens]:
            start, end = self.count, self.count + len(piece)
            room = self.context - 1 if self.is_fixed else max(start, 1)  # no runtime takes an empty array
            mask = np.where(np.arange(room) < start, 0, MASKED).astype(np.float32)
            arguments = [np.array([piece], np.int64), np.arange(start, end, dtype=np.int64)[None]]
            logits, present = self.decoder(*arguments, mask.reshape(1, 1, 1, -1), self.cache[:, :, :room])
            self.cache[:, :, start:end], self.count = present, end
        return logits[0]

    def write(self, tokens: list[int], choose: Any, end_tokens: list[int], max_new_tokens: int) -> Any:
        """The tokens that follow `tokens`, without the end token. `choose` picks each from its logits and number."""
        if self.count + len(tokens) >= self.context:
            raise Refused(f"The text has {len(tokens)} tokens, but `context` allows {self.context - 1}. Shorten it.")
        written: list[int] = []
        for number in range(min(max_new_tokens, self.context - self.count - len(tokens))):
            tokens = [int(choose(self.feed(tokens), number))]
            if tokens[0] in end_tokens:
                break
            written += tokens
        return np.array(written, np.int64)


def generate(input_ids: Any, decoder: Any, *, end_tokens: list[int], max_new_tokens: int, **cache: Any) -> Any:
    """A causal language model's continuation of a prompt."""
    prompt = input_ids[0].tolist()
    return Decoding(decoder, **cache).write(prompt, lambda logits, _: logits.argmax(), end_tokens, max_new_tokens)


def transcribe(
    input_features: Any,
    encoder: Any,
    decoder: Any,
    *,
    start_tokens: list[int | None],
    language_tokens: list[int],
    never_tokens: list[int],
    never_first_tokens: list[int],
    end_tokens: list[int],
    max_new_tokens: int,
    **cache: Any,
) -> Any:
    """Whisper's transcript. A None among `start_tokens` stands for the likeliest of `language_tokens`."""
    heard = encoder(input_features)
    decoding = Decoding(lambda *arguments: decoder(*arguments, heard), **cache)
    pending: list[int] = []
    for token in start_tokens:
        if token is None:
            pending = [language_tokens[decoding.feed(pending)[language_tokens].argmax()]]
        else:
            pending.append(token)

    def choose(logits: Any, number: int) -> Any:
        is_barred = np.isin(np.arange(len(logits)), never_tokens + ([] if number else never_first_tokens))
        return np.where(is_barred, -np.inf, logits).argmax()

    return decoding.write(pending, choose, end_tokens, max_new_tokens)
