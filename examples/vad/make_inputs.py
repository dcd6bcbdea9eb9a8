"""Trains the detector briefly, and writes recordings of speech between pauses, in noise."""

from pathlib import Path

import numpy as np
import soundfile
import torch
from model import VoiceDetector
from spoken import RATE, spoken

FRAME, FRAMES = 512, 600
seeded, speech = np.random.default_rng(0), [spoken(number)[1] for number in range(24)]


def recording() -> tuple[np.ndarray, np.ndarray]:
    """The audio, and whether each frame has a voice."""
    pieces = [(np.zeros(seeded.integers(RATE // 2, 3 * RATE)), speech[one]) for one in seeded.permutation(24)]
    clean = np.concatenate([piece for pair in pieces for piece in pair])[: FRAME * FRAMES]
    is_voiced = clean.reshape(-1, FRAME).std(1) > 0.01
    return seeded.uniform(0.3, 1) * clean + seeded.normal(0, seeded.uniform(0.003, 0.03), clean.shape), is_voiced


torch.manual_seed(0)
torch.set_num_threads(1)
model = VoiceDetector()
optimizer = torch.optim.Adam(model.parameters(), 0.01)
for _ in range(60):
    audio, is_voiced = (torch.tensor(np.stack(one, 1)).float() for one in zip(recording(), recording(), strict=True))
    heard = model.heard(audio.T.reshape(-1, FRAME)).reshape(2, FRAMES, -1).transpose(0, 1)
    loss = torch.nn.functional.binary_cross_entropy_with_logits(model.head(model.lstm(heard)[0])[..., 0], is_voiced)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
torch.save(model.state_dict(), "vad.pt")
Path("recordings").mkdir(exist_ok=True)
for number in range(8):
    soundfile.write(f"recordings/{number}.wav", recording()[0], RATE)
