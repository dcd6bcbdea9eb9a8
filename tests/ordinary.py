"""Small models whose operators a vendor's converter refuses or gets wrong, each with its samples."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

FIXED, DYNAMIC = {}, {}


class Ordinary(nn.Module):
    def __init__(self, name):
        super().__init__()
        torch.manual_seed(2)
        self.name = name
        self.stem, self.flow = nn.Conv2d(3, 8, 3, 2, 1), nn.Conv2d(8, 1, 3, 1, 1)
        self.norm = nn.BatchNorm2d(8, track_running_stats=False)
        self.q, self.k, self.v = (nn.Linear(16, 16) for _ in range(3))
        self.places, self.words = nn.Embedding(32, 16), nn.Embedding(50, 16)
        self.register_buffer("table", torch.randn(1, 32, 16))
        self.register_buffer("earlier", torch.ones(1, 32, 32).tril())
        self.eval().requires_grad_(False)

    def scores(self, x):
        return self.q(x) @ self.k(x).mT / 4

    def forward(self, x):
        return (FIXED | DYNAMIC)[self.name][0](self, x)


def samples_of(name, count=12, lengths=(5, 9)):
    random, shape = np.random.default_rng(count), (FIXED | DYNAMIC)[name][1]
    shapes = [[one or lengths[at % len(lengths)] for one in shape] for at in range(count)]
    if shape == IDS:
        return [torch.tensor(random.integers(0, 50, one)) for one in shapes]
    return [torch.tensor(random.standard_normal(one, "f")) for one in shapes]


def taking(shape):
    return lambda forward: (FIXED if all(shape) else DYNAMIC).setdefault(forward.__name__, (forward, shape))[0]


PICTURE, TOKENS, ANY_TOKENS, IDS = (1, 3, 16, 16), (1, 6, 16), (1, None, 16), (1, None)


@taking(PICTURE)
def best_rows(net, x):
    rows = net.stem(x).flatten(2).mT
    scores, places = rows[..., 4:].amax(-1).sigmoid().topk(10)
    return torch.cat([rows[..., :4].gather(1, places[..., None].expand(-1, -1, 4)), scores[..., None]], -1)


@taking(PICTURE)
def warp(net, x):
    y = net.stem(x)
    column = (torch.arange(8.0) + 2 * net.flow(y)).clamp(0, 6.9).expand_as(y)
    whole = column.floor()
    return torch.lerp(y.gather(3, whole.long()), y.gather(3, whole.long() + 1), column - whole)


@taking((1, 200))
def short_time_spectrum(net, x):
    spectrum = torch.stft(x, 30, 10, window=torch.hann_window(30), return_complex=True)
    return net.q((spectrum.abs() + 0.5).log().mT)


@taking(TOKENS)
def linear_attention(net, x):
    q, k, v = (layer(x).sigmoid().view(1, 6, 4, 4) for layer in (net.q, net.k, net.v))
    return torch.einsum("nlhd,nhde->nlhe", q, torch.einsum("nshd,nshe->nhde", k, v))


@taking(TOKENS)
def rotary_attention(net, x):
    angles = torch.outer(torch.arange(6.0), 0.5 ** torch.arange(4.0)).tile(2)
    q, k, v = (layer(x).view(1, 6, 2, 8).transpose(1, 2) for layer in (net.q, net.k, net.v))
    q, k = (one * angles.cos() + torch.cat([-one[..., 4:], one[..., :4]], -1) * angles.sin() for one in (q, k))
    return ((q @ k.mT).softmax(-1) @ v).transpose(1, 2).flatten(2)


@taking(PICTURE)
def zeros_before_a_max_pool(net, x):
    return F.max_pool2d(F.pad(net.stem(x) - 1, (0, 1, 0, 1)), 2, 1)


@taking(PICTURE)
def batch_statistics(net, x):
    return net.flow(net.norm(net.stem(x)))


@taking(PICTURE)
def folded_patches(net, x):
    return F.fold(F.unfold(net.stem(x), 3, padding=1).tanh(), (8, 8), 3, padding=1)


@taking(PICTURE)
def unpooled(net, x):
    top, places = F.max_pool2d(x, 2, return_indices=True)
    return net.stem(F.max_unpool2d(top.tanh(), places, 2))


@taking(TOKENS)
def summed_messages(net, x):
    return x[:, :3].index_add(1, torch.tensor([0, 2, 2, 1, 0, 2]), net.q(x))


@taking(ANY_TOKENS)
def zeros_like(net, x):
    return torch.cat([net.q(x), torch.zeros_like(x)], -1) + 1


@taking(ANY_TOKENS)
def ramp(net, x):
    return net.q(x) * (torch.arange(x.shape[1])[None, :, None] * 0.1).cos()


@taking(IDS)
def looked_up_positions(net, x):
    return net.q(net.words(x) + net.places(torch.arange(x.shape[1])[None]))


@taking(ANY_TOKENS)
def sliced_positions(net, x):
    return net.q(x + net.table[:, : x.shape[1]])


@taking(ANY_TOKENS)
def mean_by_length(net, x):
    return net.q(x).sum(1) / x.shape[1]


@taking(ANY_TOKENS)
def causal_by_triangle(net, x):
    later = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
    return net.scores(x).masked_fill(later, -torch.inf).softmax(-1) @ net.v(x)


@taking(ANY_TOKENS)
def causal_by_infinities(net, x):
    return (net.scores(x) + torch.full((x.shape[1], x.shape[1]), -torch.inf).triu(1)).softmax(-1) @ net.v(x)


@taking(ANY_TOKENS)
def causal_by_buffer(net, x):
    kept = net.earlier[:, : x.shape[1], : x.shape[1]]
    return net.scores(x).masked_fill(kept == 0, -1e4).softmax(-1) @ net.v(x)


@taking(ANY_TOKENS)
def expanded_summary(net, x):
    return torch.cat([x, net.q(x).mean(1, keepdim=True).expand(-1, x.shape[1], -1)], -1)


@taking(ANY_TOKENS)
def differences(net, x):
    return net.q(x[:, 1:] - x[:, :-1])


@taking((2, 3, 4, 4, 4))
def two_volumes(net, x):
    return F.interpolate(x, scale_factor=1.5, mode="trilinear")


@taking(TOKENS)
def uneven_pieces(net, x):
    first, _, last = net.q(x).tensor_split(3, -1)
    return first[..., 1:] * last


@taking(PICTURE)
def sampled_row(net, x):
    y = net.stem(x)
    points = y[:, :2].flatten(2).mT.tanh()[:, None]
    return F.grid_sample(y, points, align_corners=False).flatten(2).topk(3).values


@taking((1, 16))
def dot_product(net, x):
    return torch.dot(net.q(x)[0], net.k(x)[0])
