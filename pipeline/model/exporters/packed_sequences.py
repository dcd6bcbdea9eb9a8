"""Getting around the faults that torch 2.14's TorchScript exporter has with packed sequences."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from paritygate.pipeline.model.exporters.substitution import Substitution, is_exporting
from paritygate.pipeline.model.exporters.watching import current_line


class ExportablePacking(Substitution):
    """The exporter crashes where only a layer's last state is used. It ignores `padding_value`, and the lengths that
    it unpacks have the wrong type.
    """

    def __init__(self) -> None:
        super().__init__()
        self._lengths = WeakIdKeyDictionary()  # by `batch_sizes`

    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        self.is_needed |= name == "_pack_padded_sequence"
        result = func(*args, **kwargs)
        if not is_exporting():
            return result
        if name == "_pack_padded_sequence":
            self._lengths[result[1]] = args[1]
        elif name in ("lstm", "gru", "rnn_tanh", "rnn_relu") and getattr(args[1], "dtype", None) == torch.int64:
            sequence, *states = result
            padded = torch._pad_packed_sequence(sequence, args[1], False, 0.0, args[1].size(0))[0]
            return sequence, *(one.reshape(-1, padded.size(1), one.size(2)) for one in states)  # to use the sequence
        elif name == "_pad_packed_sequence":
            padded, lengths, (batch_first, value) = result[0], self._lengths.get(args[1], result[1]), args[2:4]
            if value:
                steps = torch.arange(padded.size(int(batch_first))).reshape([1, -1, 1] if batch_first else [-1, 1, 1])
                padded = padded.masked_fill(steps >= lengths.reshape([-1, 1, 1] if batch_first else [1, -1, 1]), value)
            return padded, lengths
        return result


class FullLength(Substitution):
    """While it is on, `pad_packed_sequence` gives as many steps as were packed, as an exported graph does."""

    def __init__(self) -> None:
        super().__init__()
        self._steps = WeakIdKeyDictionary()  # by `batch_sizes`
        self.line: str | None = None  # of a call that would have given another number

    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        if name == "_pad_packed_sequence" and args[4] != (steps := self._steps.get(args[1], args[4])):
            self.line, args = current_line(), (*args[:4], steps)
        result = func(*args, **kwargs)
        if name == "_pack_padded_sequence":
            self._steps[result[1]] = args[0].shape[int(args[2])]
        return result
