"""Tiny models that tracing gets wrong on inputs that no sample shows, and correct ones with dynamic shapes.

Each has samples, and unseen inputs on which its release is compared with PyTorch.
"""

import math
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

WORDS, POSITIONS = 50, 96
TOLERANCE = 2e-3  # of the output's largest magnitude


@dataclass(frozen=True)
class Case:
    forward: Callable
    samples: Callable[[], list]
    unseen: Callable[[], list]
    settings: dict = field(default_factory=dict)

    def made(self):
        """The model, its samples and the unseen inputs, all seeded."""
        torch.manual_seed(0)
        return Layers(self.forward).eval().requires_grad_(False), self.samples(), self.unseen()


def on_one_input(model, inputs: dict, bundle: Path) -> str:
    """What the bundle's run.py does, beside PyTorch: `right`, `narrowed` or `WRONG`."""
    given, saved = bundle.parent.with_suffix(".in.npz"), bundle.parent.with_suffix(".out.npz")
    np.savez(given, **{name: one.numpy() for name, one in inputs.items()})
    code = subprocess.run([sys.executable, bundle / "run.py", given, "--save", saved], capture_output=True).returncode
    try:
        expected = model(*inputs.values()).numpy()
    except (RuntimeError, AssertionError, IndexError, ValueError):
        return "right" if code == 2 else "WRONG"
    if code:
        return "narrowed" if code == 2 else "WRONG"
    (got,) = np.load(saved).values()
    is_close = got.shape == expected.shape and np.abs(got - expected).max() <= TOLERANCE * np.abs(expected).max()
    return "right" if is_close else "WRONG"


class Layers(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.grid = function, None
        self.first, self.second, self.last = nn.Conv2d(3, 6, 3, 1, 1), nn.Conv2d(6, 6, 3, 1, 1), nn.Conv2d(6, 4, 1)
        self.down, self.valid = nn.Conv2d(6, 6, 3, 2, 1), nn.Conv2d(3, 6, 5)
        self.depthwise, self.up = nn.Conv2d(6, 6, 3, 1, 1, groups=6), nn.ConvTranspose2d(6, 6, 2, 2)
        self.patches, self.norm = nn.Conv2d(3, 12, 4, 4), nn.GroupNorm(2, 6)
        self.dense = nn.ModuleList(nn.Linear(12, 12) for _ in range(4))
        self.head, self.classes, self.wide = nn.Linear(12, 5), nn.Linear(6, 5), nn.Linear(24, 5)
        self.words, self.places = nn.Embedding(WORDS, 12), nn.Embedding(POSITIONS, 12)
        self.gru, self.lstm = nn.GRU(12, 12, batch_first=True), nn.LSTM(12, 6, batch_first=True, bidirectional=True)
        self.frames, self.along = nn.Conv1d(1, 12, 16, 8), nn.Conv1d(12, 12, 3, padding=1)
        self.register_buffer("table", torch.randn(1, 3000, 12))

    def features(self, x):
        return self.second(self.first(x).relu()).relu()

    def attention(self, x, bias=0):
        q, k, v = (layer(x) for layer in self.dense[:3])
        return x + (q @ k.transpose(-1, -2) / 3 + bias).softmax(-1) @ v

    def forward(self, *inputs):
        return self.function(self, *inputs)


def images(*sizes, batch=1, times=1):
    return lambda: [{"x": torch.randn(batch, 3, *size) * times} for size in sizes]


def steps(*lengths):
    return lambda: [{"x": torch.randn(1, length, 12)} for length in lengths]


def audio(*lengths):
    return lambda: [{"x": torch.randn(1, length)} for length in lengths]


def batches(*counts):
    return lambda: [{"x": torch.randn(count, 3, 8, 8)} for count in counts]


def texts(*lengths, kept=1.0):
    def one(length):
        mask = (torch.arange(length) < math.ceil(kept * length)).long()[None]
        return {"ids": torch.randint(WORDS, (1, length)), "mask": mask}

    return lambda: list(map(one, lengths))


def counted(*counts):
    return lambda: [{"x": torch.randn(1, 10, 12), "count": torch.tensor([count])} for count in counts]


def together(*makers):
    return lambda: [sample for make in makers for sample in make()]


def routed(*experts):
    return lambda: [{"x": torch.randn(1, 5, 12) + 20 * torch.eye(12)[expert]} for expert in experts]


PHOTOS, SQUARES, SHORT = images(*[(16, 16), (32, 48), (48, 32)] * 5), images(*[(16, 16)] * 12), steps(*[8, 12, 16] * 5)
OTHER_PHOTOS = images(
    (16, 16), (17, 23), (64, 16), (20, 28), (96, 96), (9, 64), (8, 8), (50, 35), (200, 304), (16, 1500)
)
OTHER_STEPS = steps(8, 1, 2, 7, 13, 21, 24, 64, 100, 700, 2600)
OTHER_TEXTS = together(texts(1, 2, 9, 12, 33, 64, POSITIONS, POSITIONS + 1), texts(12, 40, kept=0.4))
OTHER_VALUES = together(*(images((16, 16), times=times) for times in (1, 1e-3, 0.1, 8, 60, 1000)))
OTHER_BATCHES, OTHER_COUNTS = batches(1, 2, 3, 5, 9, 40), counted(10, 7, 3, 1)
ANY_SIZE = {"inputs": {"x": {"shape": [1, 3, "height", "width"]}}, "sizes": [{"height": 16, "width": 16}]}
ANY_LENGTH = {"inputs": {"x": {"shape": [1, "length", 12]}}}
FAULTY: dict[str, Case] = {}
CORRECT: dict[str, Case] = {}


def faulty(samples, unseen, **settings):
    return lambda forward: FAULTY.setdefault(forward.__name__, Case(forward, samples, unseen, settings)).forward


def correct(samples, unseen, **settings):
    return lambda forward: CORRECT.setdefault(forward.__name__, Case(forward, samples, unseen, settings)).forward


@faulty(PHOTOS, OTHER_PHOTOS)
def pads_to_a_multiple(net, x):
    rest = x.size(3) % 16
    if rest:
        x = F.pad(x, (0, 16 - rest))
    return net.classes(net.features(x).mean((2, 3)))


@faulty(PHOTOS, OTHER_PHOTOS)
def crops_odd_sizes(net, x):
    if x.size(2) % 2 == 1:
        x = x[:, :, 1:]
    return net.last(net.features(x))


@faulty(PHOTOS, OTHER_PHOTOS)
def shrinks_large_images(net, x):
    if max(x.shape[2:]) > 128:
        x = F.avg_pool2d(x, 2)
    return net.classes(net.features(x).amax((2, 3)))


@faulty(PHOTOS, together(OTHER_PHOTOS, images((16, 3001), (2500, 20))))
def shrinks_huge_images(net, x):
    if x.size(3) > 2400:
        x = F.avg_pool2d(x, 2)
    return net.classes(net.features(x).amax((2, 3)))


@faulty(PHOTOS, together(OTHER_PHOTOS, images((400, 400), (600, 500))))
def limits_the_area(net, x):
    y = net.features(x)
    if y.size(2) * y.size(3) > 120_000:
        y = F.avg_pool2d(y, 4)
    return net.classes(y.amax((2, 3)))


@faulty(images(*[(16, 24), (24, 40), (16, 48)] * 5), OTHER_PHOTOS)
def turns_upright_images(net, x):
    if x.size(2) > x.size(3):
        x = x.transpose(2, 3)
    return net.classes(net.features(x).amax((2, 3)))


@faulty(PHOTOS, OTHER_PHOTOS)
def enlarges_small_images(net, x):
    if x.size(2) < 12:
        x = F.interpolate(x, scale_factor=2.0)
    return net.classes(net.features(x).amax((2, 3)))


@faulty(SQUARES, OTHER_PHOTOS, **ANY_SIZE)
def divides_by_the_area(net, x):
    return net.classes(net.features(x).sum((2, 3)) / float(x.size(2) * x.size(3)))


@faulty(SQUARES, OTHER_PHOTOS, **ANY_SIZE)
def resizes_to_a_number(net, x):
    size = [int(length) for length in x.shape[2:]]
    return net.last(F.interpolate(net.down(net.features(x)), size, mode="bilinear"))


@faulty(SQUARES, OTHER_PHOTOS, **ANY_SIZE)
def pools_with_the_size_as_kernel(net, x):
    y = net.features(x)
    return net.last(F.avg_pool2d(y, (int(y.size(2)), int(y.size(3)))))


@faulty(SQUARES, OTHER_PHOTOS, **ANY_SIZE)
def pools_to_a_grid(net, x):
    return net.wide(F.adaptive_avg_pool2d(net.features(x), 2).flatten(1))


@faulty(SQUARES, OTHER_PHOTOS, **ANY_SIZE)
def caches_a_grid(net, x):
    if net.grid is None or net.grid.shape[-1] != x.shape[-1]:
        net.grid = torch.linspace(0, 1, x.shape[-1])
    return net.last(net.features(x) + net.grid)


@faulty(SQUARES, OTHER_PHOTOS, **ANY_SIZE)
def scales_by_a_new_tensor(net, x):
    return net.classes(net.features(x).mean((2, 3)))[:, :2] * torch.tensor([x.size(2), x.size(3)])


@faulty(images(*[(32, 32), (48, 16)] * 6), OTHER_PHOTOS)
def runs_in_tiles(net, x):
    return net.last(torch.cat([net.features(tile) for tile in x.split(32, 3)], 3))


@faulty(SHORT, OTHER_STEPS)
def skips_a_single_step(net, x):
    return net.head(net.attention(x) if x.size(1) > 1 else x)


@faulty(SHORT, OTHER_STEPS)
def keeps_the_last_steps(net, x):
    if x.size(1) > 48:
        x = x[:, -48:]
    return net.head(net.dense[0](x).tanh().mean(1))


@faulty(SHORT, OTHER_STEPS)
def stretches_long_positions(net, x):
    scale = 1.0 if x.size(1) <= 2048 else 0.25
    return net.head(x + scale * net.table[:, : x.size(1)])


@faulty(SHORT, together(OTHER_STEPS, steps(77)))
def treats_one_length_apart(net, x):
    return net.head(net.dense[1](x) if x.size(1) == 77 else net.dense[0](x))


@faulty(SHORT, together(OTHER_STEPS, steps(14, 63)))
def groups_weeks(net, x):
    if x.size(1) % 7 == 0:
        x = x.unflatten(1, (-1, 7)).amax(2)
    return net.head(x.tanh().mean(1))


@faulty(steps(*[9, 12, 15] * 5), OTHER_STEPS)
def attends_in_chunks(net, x):
    chunks = math.ceil(x.size(1) / 16)
    return net.head(torch.cat([net.attention(x[:, 16 * at : 16 * at + 16]) for at in range(chunks)], 1))


@faulty(steps(*[8] * 12), OTHER_STEPS, **ANY_LENGTH)
def loops_over_steps(net, x):
    state = x[:, 0] * 0
    for step in x.unbind(1):
        state = (net.dense[0](step) + net.dense[1](state)).tanh()
    return net.head(state)


@faulty(steps(*[8] * 12), OTHER_STEPS, **ANY_LENGTH)
def scales_by_the_length(net, x):
    return net.head(net.dense[0](x).sum(1) / math.sqrt(x.size(1)))


@faulty(steps(*[8] * 12), OTHER_STEPS, **ANY_LENGTH)
def counts_with_len(net, x):
    return net.head(x[0].tanh().sum(0, keepdim=True) / len(x[0]))


@faulty(batches(*[2, 3, 4] * 4), OTHER_BATCHES)
def centres_a_real_batch(net, x):
    y = net.features(x).mean((2, 3))
    return net.classes(y - y.mean(0) if x.size(0) > 1 else y)


@faulty(batches(*[2] * 12), OTHER_BATCHES, inputs={"x": {"shape": ["batch", 3, 8, 8]}}, sizes=[{"batch": 2}])
def loops_over_the_batch(net, x):
    return torch.cat([net.classes(net.features(image[None]).mean((2, 3))) for image in x])


@faulty(audio(*[160, 240, 320] * 5), audio(160, 16, 17, 163, 400, 1001, 16000, 48001))
def pads_audio_to_frames(net, x):
    if x.size(1) % 80:
        x = F.pad(x, (0, 80 - x.size(1) % 80))
    return net.head(net.frames(x[:, None]).relu().transpose(1, 2))


@faulty(SQUARES, OTHER_VALUES)
def rescales_bytes(net, x):
    if x.max() > 20:
        x = x / 255
    return net.last(net.features(x))


@faulty(SQUARES, OTHER_VALUES)
def compares_an_item(net, x):
    y = net.features(x)
    return net.last(y.clamp(max=5) if y.max().item() > 200 else y)


@faulty(SQUARES, OTHER_VALUES)
def skips_silence(net, x):
    y = net.last(net.features(x))
    return y * 0 if x.abs().mean() < 0.2 else y


@faulty(SQUARES, OTHER_VALUES)
def halves_until_small(net, x):
    while x.abs().max() > 10:
        x = x / 2
    return net.last(net.features(x))


@faulty(SQUARES, OTHER_VALUES)
def mends_rare_values(net, x):
    outliers = x[x > 7]
    if outliers.numel() > 0:
        x = x - outliers.mean()
    return net.last(net.features(x))


@faulty(routed(*[0] * 12), routed(0, 1, 2))
def picks_an_expert_by_index(net, x):
    return net.head(net.dense[int(x.mean(1)[0, :3].argmax())](x))


@faulty(routed(*[0] * 12), routed(0, 1, 2))
def loops_over_the_experts_hit(net, x):
    choice, y = x[..., :3].argmax(-1, keepdim=True), x * 0
    for expert in choice.unique().tolist():
        y = y + (choice == expert) * net.dense[expert](x)
    return net.head(y)


@faulty(texts(*[12] * 12), together(texts(12), texts(12, kept=0.4)))
def ignores_a_full_mask(net, ids, mask):
    bias = 0 if mask.all() else (mask[:, None] - 1) * 1e4
    return net.head(net.attention(net.words(ids), bias)[:, 0] * mask[:, :1])


@faulty(texts(*[12] * 12), together(texts(12), texts(12, kept=0.4)))
def takes_the_last_token(net, ids, mask):
    return net.head(net.words(ids)[:, int(mask.sum()) - 1] * mask[:, :1])


@faulty(counted(*[10] * 12), OTHER_COUNTS)
def cuts_at_a_count(net, x, count):
    return net.head(x[:, : count.item()].tanh().sum(1) / count)


@correct(PHOTOS, OTHER_PHOTOS)
def classifier(net, x):
    return net.classes(F.adaptive_avg_pool2d(net.down(net.features(x)).relu(), 1).flatten(1))


@correct(SQUARES, OTHER_PHOTOS, **ANY_SIZE)
def denoiser(net, x):
    return x + net.last(net.features(x))[:, :3]


@correct(PHOTOS, OTHER_PHOTOS)
def without_padding(net, x):
    return net.last(F.max_pool2d(net.valid(x).relu(), 2))


@correct(PHOTOS, OTHER_PHOTOS)
def unet(net, x):
    top = net.features(x)
    middle = net.down(top).relu()
    return net.last(top + net.up(middle + net.up(net.down(middle).relu())))


@correct(PHOTOS, OTHER_PHOTOS)
def segmenter(net, x):
    return F.interpolate(net.last(net.down(net.features(x))), x.shape[2:], mode="bilinear")


@correct(PHOTOS, OTHER_PHOTOS)
def squeeze_and_excite(net, x):
    y = net.depthwise(net.norm(net.first(x)).relu())
    return net.last(y * net.second(y.mean((2, 3), keepdim=True)).sigmoid())


@correct(PHOTOS, OTHER_PHOTOS)
def super_resolution(net, x):
    return F.pixel_shuffle(net.last(net.features(x)), 2)


@correct(PHOTOS, images((16, 16), (20, 28), (4, 4), (17, 23), (64, 96), (16, 400)))
def asserts_its_patches(net, x):
    assert x.size(2) % 4 == 0 and x.size(3) % 4 == 0
    return net.head(net.attention(net.patches(x).flatten(2).transpose(1, 2)).mean(1))


@correct(PHOTOS, OTHER_PHOTOS)
def checks_and_logs(net, x):
    if x.isnan().any():
        raise ValueError("NaN")
    net.brightness = x.mean().item()
    return net.last(net.features(x))


@correct(batches(*[1, 2, 4] * 4), OTHER_BATCHES)
def any_batch(net, x):
    return net.classes(net.features(x).mean((2, 3)))


@correct(texts(*[8, 12, 20] * 5), OTHER_TEXTS)
def text_encoder(net, ids, mask):
    x = net.words(ids) + net.places(torch.arange(ids.size(1)))
    x, weights = net.attention(x, (mask[:, None] - 1) * 1e4), mask[..., None].float()
    return (x * weights).sum(1) / weights.sum(1)


@correct(texts(*[8, 12, 20] * 5), OTHER_TEXTS)
def tagger(net, ids, mask):
    return net.head(net.along((net.words(ids) * mask[..., None]).transpose(1, 2)).relu().transpose(1, 2))


@correct(SHORT, together(OTHER_STEPS, steps(3000, 3001)))
def position_table(net, x):
    return net.head(net.dense[0](x + net.table[:, : x.size(1)]).relu())


@correct(SHORT, steps(8, 1, 2, 7, 13, 100, 700))
def self_attention(net, x):
    return net.head(net.attention(x))


@correct(SHORT, OTHER_STEPS)
def recurrent(net, x):
    return net.head(net.lstm(net.gru(x)[0])[0])


@correct(audio(*[160, 240, 333] * 5), audio(160, 15, 16, 17, 163, 1001, 16000, 48001))
def speech_frames(net, x):
    return net.head(net.along(net.frames(x[:, None]).relu()).transpose(1, 2))
