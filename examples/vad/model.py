"""A voice detector that takes 32 ms of audio at a time, and keeps an LSTM's state between them."""

import torch
from torch import Tensor, nn


class VoiceDetector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.filters, self.lstm, self.head = nn.Conv1d(1, 32, 128, 64), nn.LSTM(32, 32), nn.Linear(32, 1)

    def heard(self, audio: Tensor) -> Tensor:
        return torch.log(self.filters(audio[:, None]).abs().mean(2) + 0.01)

    def forward(self, audio: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        hidden, (h, c) = self.lstm(self.heard(audio)[None], (h, c))
        return torch.sigmoid(self.head(hidden[0])), h, c
