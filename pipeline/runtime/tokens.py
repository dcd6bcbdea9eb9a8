"""Tokenizing text with the tokenizer.json that ships."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

TOKENIZER = "tokenizer.json"


class Tokens:
    """A tokenizer.json, with the padding and the longest length that it states."""

    def __init__(self, path: Path) -> None:
        from tokenizers import Tokenizer

        self.tokenizer = Tokenizer.from_file(str(path))
        self.padding, self.truncation = self.tokenizer.padding or {}, self.tokenizer.truncation or {}

    def encode(self, texts: list[str], port: dict[str, Any], length: Any) -> Any:
        """One text or a pair, as the input `port` takes it. It is cut or padded to `length`, if that is a number."""
        return np.array([getattr(self._fitted(texts, port, length), port["tokens"])], np.int64)

    def counts(self, texts: list[str], port: dict[str, Any]) -> tuple[int, int]:
        """How many tokens the text has, and how many of them the tokenizer's own limit keeps."""
        count = len(self._encoding(texts, port, {}, {}))
        return count, min(count, self.truncation.get("max_length", count))

    def words(self, text: str, port: dict[str, Any]) -> list[tuple[int, int, int]]:
        """For each word of the text that the model sees, its first token, and its start and end in characters."""
        encoding, skipped = self._fitted([text], port, port["shape"][1]), len(port.get("prompt") or "")
        words: dict[int, Any] = {}
        for token, (word, (start, end)) in enumerate(zip(encoding.word_ids, encoding.offsets)):
            if word is not None and end > skipped:
                words[word] = (*words.get(word, (token, max(start - skipped, 0)))[:2], end - skipped)
        # A byte-level tokenizer counts the space before a word as a part of it.
        return [(token, end - len(text[start:end].lstrip()), end) for token, start, end in words.values()]

    def _fitted(self, texts: list[str], port: dict[str, Any], length: Any) -> Any:
        truncation, padding = self.truncation, {}
        if isinstance(length, int):
            padding = {**self.padding, "length": length, "pad_to_multiple_of": None}
            truncation = {**truncation, "max_length": min(length, truncation.get("max_length", length))}
        return self._encoding(texts, port, truncation, padding)

    def _encoding(self, texts: list[str], port: dict[str, Any], truncation: Any, padding: Any) -> Any:
        self.tokenizer.enable_truncation(**truncation) if truncation else self.tokenizer.no_truncation()
        self.tokenizer.enable_padding(**padding) if padding else self.tokenizer.no_padding()
        return self.tokenizer.encode((port.get("prompt") or "") + texts[0], texts[1] if texts[1:] else None)
