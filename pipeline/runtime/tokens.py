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
        truncation, padding = self.truncation, {}
        if isinstance(length, int):
            padding = {**self.padding, "length": length, "pad_to_multiple_of": None}
            truncation = {**truncation, "max_length": min(length, truncation.get("max_length", length))}
        return np.array([getattr(self._encoding(texts, port, truncation, padding), port["tokens"])], np.int64)

    def counts(self, texts: list[str], port: dict[str, Any]) -> tuple[int, int]:
        """How many tokens the text has, and how many of them the tokenizer's own limit keeps."""
        count = len(self._encoding(texts, port, {}, {}))
        return count, min(count, self.truncation.get("max_length", count))

    def _encoding(self, texts: list[str], port: dict[str, Any], truncation: Any, padding: Any) -> Any:
        self.tokenizer.enable_truncation(**truncation) if truncation else self.tokenizer.no_truncation()
        self.tokenizer.enable_padding(**padding) if padding else self.tokenizer.no_padding()
        return self.tokenizer.encode((port.get("prompt") or "") + texts[0], texts[1] if texts[1:] else None)
