"""Models that keep a state, come in parts or draw noise. A test project gets this file as its own code."""

import numpy as np
import torch
from torch import nn


class Tracker(nn.Module):
    """A level that follows its input so slowly that each step is below fp16's last digit, beside a harmless state."""

    def __init__(self):
        super().__init__()
        self.follow = nn.Linear(16, 8, bias=False)
        self.follow.weight.data = torch.cat([0.9993 * torch.eye(8), 0.0007 * torch.eye(8)], 1)

    def forward(self, x, last, level):
        level = self.follow(torch.cat([level, x], 1))
        return torch.sigmoid(3 * (x - level) - 2 + 0.1 * (x - last)), 0.5 * (x + last), level


class Counter(nn.Module):
    """Its weights are exact in fp16, so only a phone's arithmetic loses the small steps."""

    def __init__(self):
        super().__init__()
        self.rate = nn.Parameter(torch.full((1, 8), 2.0**-9))

    def forward(self, x, total):
        total = total + x * self.rate
        return torch.tanh(total - 8 + 0.2 * x), total


class Listener(nn.Module):
    def __init__(self):
        super().__init__()
        self.hear, self.lstm, self.head = nn.Linear(32, 16), nn.LSTM(16, 16), nn.Linear(16, 3)

    def forward(self, sound, h, c):
        hidden, (h, c) = self.lstm(self.hear(sound * 8).relu()[None], (h, c))
        return self.head(hidden[0]) * 8, h, c


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.mix, self.head = nn.Embedding(12, 16), nn.Linear(16, 16), nn.Linear(16, 12)

    def forward(self, token, memory):
        memory = torch.tanh(2 * self.mix(memory) + self.table(token)[:, 0])
        return self.head(memory), memory


class Speller(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = nn.Sequential(nn.Linear(8, 16), nn.Tanh()), Decoder()


def spell(values, encoder, decoder):
    memory, tokens = encoder(values * 3), [1]
    while len(tokens) < 7 and tokens[-1]:
        logits, memory = decoder([tokens[-1:]], memory=memory)
        tokens.append(logits.argmax())
    return "".join("-abcdefghijk"[token] for token in tokens)


def spell_rows(values, encoder, decoder):
    rows = np.repeat(values, 1 + int(values[0, 0] > 0), 0)
    return decoder([[1]], encoder(rows)[:1])[0]


def spell_forever(values, encoder, decoder):
    return [encoder(values[:0])]


def stretch(model, x):
    return model.encoder(x)


def track(values, encoder, tracker):
    """A loop in the host's own code, in which the tracker drifts."""
    level = last = np.full((1, 8), -6.0)
    x = encoder(values)[:, :8] * 0.1 - 5.2
    for _ in range(120):
        voice, last, level = tracker(x, last, level)
    return voice


class Tracked(Speller):
    def __init__(self):
        super().__init__()
        self.tracker = Tracker()


class Cancelling(nn.Module):
    """Its last layer cancels a large common term, beside which int8 has no steps left for the signal."""

    def __init__(self):
        super().__init__()
        self.wide = nn.Sequential(nn.Linear(16, 128), nn.Tanh(), nn.Linear(128, 128), nn.Tanh())
        self.last = nn.Linear(128, 16, bias=False)  # too large a share for the quantiser to leave in float unasked
        self.last.weight.data -= self.last.weight.data.mean(1, keepdim=True)

    def forward(self, memory):
        return self.last(self.wide(memory * 4) + 200 * memory[:, :1])


class Chained(Speller):
    def __init__(self):
        super().__init__()
        self.head = Cancelling()


def chain(values, encoder, head):
    return head(encoder(values))


class Tied(nn.Module):
    """Two classes whose scores differ by less than fp16 keeps of their weights."""

    def __init__(self):
        super().__init__()
        self.pick = nn.Linear(8, 4, bias=False)
        self.pick.weight.data[1] = self.pick.weight.data[0] + 1e-5 * torch.randn(8)


def choose(values, pick):
    return np.array([pick(np.roll(values, step, 1)).argmax() for step in range(4)])


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.voice = nn.Linear(8, 8)

    def forward(self, values):
        return self.voice(values + 0.5 * torch.randn_like(values))


class Selecting(nn.Module):
    """Gives as many rows as pass a threshold."""

    def forward(self, values):
        return values[0][values[0, :, 0] > -0.5] * 2
