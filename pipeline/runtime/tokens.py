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
        first, second = (port.get("prompt") or "") + texts[0], texts[1] if texts[1:] else None
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        if isinstance(length, int):
            self.tokenizer.enable_padding(**{**self.padding, "length": length, "pad_to_multiple_of": None})
            self.tokenizer.enable_truncation(**{**self.truncation, "max_length": length})
        elif self.truncation:
            self.tokenizer.enable_truncation(**self.truncation)
        return np.array([getattr(self.tokenizer.encode(first, second), port["tokens"])], np.int64)
