"""Small models that are right in fp32 and that fp16 breaks, each with its samples."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

HAZARDS = {}
LOWEST = torch.finfo(torch.float32).min


class Hazard(nn.Module):
    def __init__(self, name):
        super().__init__()
        torch.manual_seed(1)
        self.name = name
        self.first, self.second, self.last = nn.Conv2d(3, 16, 3, 2, 1), nn.Conv2d(16, 16, 3, 1, 1), nn.Conv2d(16, 4, 1)
        self.q, self.k, self.v, self.out = (nn.Linear(32, 32) for _ in range(4))
        self.words, self.norm, self.groups = nn.Embedding(6000, 32), nn.LayerNorm(32), nn.GroupNorm(2, 16)
        self.wide, self.many = nn.Linear(8192, 8), nn.Embedding(70000, 4)
        self.attention, self.lstm = nn.MultiheadAttention(32, 2, batch_first=True), nn.LSTM(32, 32, batch_first=True)

    def scores(self, x):
        return self.q(x) @ self.k(x).transpose(1, 2) / 6

    def forward(self, *inputs):
        return HAZARDS[self.name][0](self, *inputs)


def samples_of(name, count=12):
    random = np.random.default_rng(0)
    return [tuple(torch.as_tensor(draw(random, at)) for draw in HAZARDS[name][1]) for at in range(count)]


def hazard(*inputs):
    return lambda forward: HAZARDS.setdefault(forward.__name__, (forward, inputs))[0]


def normal(*shape, scale=1.0, mean=0.0):
    return lambda random, at: random.normal(mean, scale, shape).astype("f")


def left_padded(random, at):
    return (np.arange(8) >= at % 3).astype("f")[None]


def ids(random, at):
    return random.integers(1, 6000, (1, 8))


PICTURE, LARGE_PICTURE, TOKENS = normal(1, 3, 16, 16), normal(1, 3, 192, 192), normal(1, 8, 32)


@hazard(TOKENS)
def rms_norm(net, x):
    y = net.q(x) * 900
    return net.out(y * torch.rsqrt(y.pow(2).mean(-1, keepdim=True) + 1e-6))


@hazard(PICTURE)
def loud_convolution(net, x):
    return net.last(net.second(net.first(x).relu() * 3e5).relu() * 4e-6)


@hazard(lambda random, at: random.normal(0, 10 ** (at % 12 / 4 - 4), (1, 8, 32)).astype("f"))
def log_power(net, x):
    return net.out(torch.log(F.linear(x, net.q.weight).pow(2).mean(1) + 1e-10))


@hazard(ids)
def ids_used_twice(net, tokens):
    return net.words(tokens) * F.embedding(tokens, net.words.weight.flip(1))


@hazard(ids)
def sliced_ids(net, tokens):
    return net.out(net.words(tokens[:, 1:]))


@hazard(TOKENS, left_padded)
def lowest_mask(net, x, mask):
    return (net.scores(x) + (1 - torch.ones(8, 8).tril() * mask[:, None]) * LOWEST).softmax(-1) @ net.v(x)


@hazard(TOKENS, left_padded)
def filled_mask(net, x, mask):
    return net.scores(x).masked_fill(torch.ones(8, 8).tril() * mask[:, None] == 0, -1e9).softmax(-1) @ net.v(x)


@hazard(TOKENS, left_padded)
def old_mask(net, x, mask):
    return (net.scores(x) + (1 - torch.ones(8, 8).tril() * mask[:, None]) * -1e4).softmax(-1) @ net.v(x)


@hazard(TOKENS, left_padded)
def infinite_mask(net, x, mask):
    keep = (torch.ones(8, 8).tril() * mask[:, None])[:, None] > 0
    return F.scaled_dot_product_attention(*(f(x)[:, None] for f in (net.q, net.k, net.v)), attn_mask=keep)


@hazard(TOKENS)
def late_scaling(net, x):
    return ((net.q(x) * 200) @ (net.k(x) * 200).transpose(1, 2) / 2e5).softmax(-1) @ net.v(x)


@hazard(TOKENS)
def written_softmax(net, x):
    powers = torch.exp(net.q(x) * 10)
    return net.out(powers / powers.sum(-1, keepdim=True))


@hazard(TOKENS)
def log_sum_exp(net, x):
    return torch.log(torch.exp(net.q(x) * 12).sum(-1))


@hazard(TOKENS)
def written_softplus(net, x):
    return net.out(torch.log(1 + torch.exp(net.q(x) * 14)))


@hazard(TOKENS)
def log_of_softmax(net, x):
    return (net.q(x) * 12).softmax(-1).log()


@hazard(TOKENS)
def loud_layer_norm(net, x):
    return net.out(net.norm(net.q(x) * 3000))


@hazard(PICTURE)
def loud_group_norm(net, x):
    return net.last(net.groups(net.first(x) * 2000))


@hazard(LARGE_PICTURE)
def loud_instance_norm(net, x):
    return net.last(F.instance_norm(net.first(x) * 300))


@hazard(TOKENS)
def loud_unit_vector(net, x):
    return F.normalize(net.q(x) * 400, dim=-1)


@hazard(TOKENS)
def quiet_unit_vector(net, x):
    return F.normalize(net.q(x) * 1e-4, dim=-1)


@hazard(TOKENS, left_padded)
def zero_vector(net, x, mask):
    return net.out(F.normalize(net.q(x) * mask[..., None], dim=-1))


@hazard(lambda random, at: random.normal(random.normal(size=(1, 3, 1, 1)), 1, (1, 3, 192, 192)).astype("f"))
def wide_average(net, x):
    return net.last(F.adaptive_avg_pool2d(net.first(x).relu() * 40, 1))


@hazard(lambda random, at: random.normal(random.normal(size=(1, 3, 1, 1)), 1, (1, 3, 192, 192)).astype("f"))
def wide_sum(net, x):
    return net.first(x).sigmoid().sum((2, 3)) / 9216


@hazard(lambda random, at: random.uniform(0, 30 + 6 * (at % 12), (1, 8192)).astype("f"))
def long_row(net, x):
    return F.linear(x, net.wide.weight.abs() * 50) / 1e5


@hazard(normal(1, 8, 32, scale=12000))
def raw_audio(net, x):
    return net.out(torch.log1p((x * x).mean(1)))


@hazard(TOKENS)
def faint_weights(net, x):
    return net.out(F.linear(x * 1e4, net.q.weight * 1e-7).relu() * 1e3)


@hazard(TOKENS)
def cubic_gelu(net, x):
    y = net.q(x) * 60
    return net.out(0.5 * y * (1 + torch.tanh(0.79788 * (y + 0.044715 * y * y * y))))


@hazard(PICTURE)
def gram_matrix(net, x):
    y = (net.first(x) * 150).flatten(2)
    return y @ y.transpose(1, 2) / 1e6


@hazard(normal(1, 8, 32, mean=40))
def cancelling_variance(net, x):
    return net.out((x * x).mean(1) - x.mean(1) ** 2)


@hazard(lambda random, at: random.uniform(0, 5000, (1, 1)).astype("f"))
def sine_of_time(net, time):
    return net.out(torch.sin(time * torch.logspace(0, -3, 32)))


@hazard(TOKENS)
def loud_output(net, x):
    return net.q(x) * 2e5


@hazard(lambda random, at: random.uniform(0, 1 + at % 12 / 6, (1, 8192, 2, 2)).astype("f"))
def long_convolution(net, x):
    return F.conv2d(x, net.wide.weight[..., None, None] + 0.25)


@hazard(TOKENS)
def written_layer_norm(net, x):
    y = net.q(x) * 900
    y = y - y.mean(-1, keepdim=True)
    return net.out(y / torch.sqrt(y.pow(2).mean(-1, keepdim=True) + 1e-6) * net.norm.weight + net.q.bias)


@hazard(normal(1, 3, 48, 48))
def winograd(net, x):
    return net.last(net.second(net.first(x) * 3500) * 1e-3)


@hazard(TOKENS)
def growing_residual(net, x):
    for layer, gain in (net.q, 300), (net.k, 2e4), (net.v, 3e5):
        x = x + layer(x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)).relu() * gain
    return net.out(x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))


@hazard(lambda random, at: random.integers(1, 70000, (1, 8)) * (np.arange(8) < 8 - at % 3))
def large_vocabulary(net, tokens):
    return net.many(tokens) * (tokens != 0)[..., None]


@hazard(lambda random, at: np.where(random.random((1, 8)) < 0.5, 5001, random.integers(4998, 5005, (1, 8))))
def compared_ids(net, tokens):
    return net.words(tokens) * (tokens != 5001)[..., None]


@hazard(TOKENS)
def loud_attention(net, x):
    return net.attention(x, x, x * 1e5, need_weights=False)[0] / 1e5


@hazard(TOKENS)
def loud_lstm(net, x):
    return net.lstm(x * 40)[0]


@hazard(TOKENS)
def distances(net, x):
    y = net.q(x) * 500
    return ((y[:, :4] - y[:, 4:]).pow(2).sum(-1) + 1e-8).sqrt()


@hazard(TOKENS)
def cosine(net, x):
    return F.cosine_similarity(net.q(x) * 300, net.k(x) * 300, dim=-1)


@hazard(TOKENS)
def deviation(net, x):
    y = net.q(x) * 700
    return (y - y.mean(-1, keepdim=True)) / (y.std(-1, keepdim=True) + 1e-6)


@hazard(TOKENS)
def running_total(net, x):
    return (net.q(x).abs() * 2e4).cumsum(-1) / 1e5


@hazard(TOKENS)
def written_sigmoid(net, x):
    powers = torch.exp(net.q(x) * 12)
    return net.out(powers / (1 + powers))


@hazard(TOKENS)
def written_mish(net, x):
    y = net.q(x) * 20
    return net.out(y * torch.tanh(F.softplus(y)))


@hazard(TOKENS)
def masked_powers(net, x):
    powers = torch.exp(net.scores(x) * 40) * torch.ones(8, 8).tril()
    return powers / (powers.sum(-1, keepdim=True) + 1e-30) @ net.v(x)


@hazard(TOKENS)
def entropy(net, x):
    shares = (net.q(x) * 10).softmax(-1)
    return -(shares * torch.log(shares + 1e-12)).sum(-1)


@hazard(TOKENS)
def tiny_ratio(net, x):
    return (net.q(x) * 1e-7) / (net.k(x).abs() * 1e-7 + 1e-8)


@hazard(PICTURE)
def steep_batch_norm(net, x):
    ones = torch.ones(16)
    return net.last(F.batch_norm(net.first(x).relu() * 1e-6, ones * 0, ones * 1e-12, ones, ones * 0, eps=1e-14))


@hazard(normal(1, 3, 16, 16, scale=3e4, mean=6e4))
def depth_in_microns(net, x):
    return net.last(net.first(x / 65535).relu())


@hazard(LARGE_PICTURE)
def response_norm(net, x):
    y = net.first(x) * 30
    length = torch.norm(y, p=2, dim=(2, 3), keepdim=True)
    return net.last(y * length / (length.mean(1, keepdim=True) + 1e-6))


@hazard(TOKENS, left_padded)
def masked_maximum(net, x, mask):
    return net.out((net.q(x) + (mask[..., None] - 1) * 1e9).amax(1))


@hazard(TOKENS, lambda random, at: (np.arange(8) < at % 4).astype("f")[None])
def mean_of_nothing(net, x, mask):
    return (net.q(x) * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1e-9)


@hazard(TOKENS)
def box_areas(net, x):
    sides = net.q(x).sigmoid() * 1920
    first, second = sides[..., :8] * sides[..., 8:16], sides[..., 16:24] * sides[..., 24:]
    return torch.minimum(first, second) / (first + second)
