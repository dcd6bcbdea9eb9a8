"""Small networks with the structure of real ones. Each test project gets this file as its model.py."""

import torch
from torch import nn
from torch.nn import functional as F


def block(inputs, outputs, stride=1, groups=1):
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Classifier(nn.Module):
    def __init__(self, classes=10):
        super().__init__()
        self.stem, self.body, self.depthwise = block(3, 16, 2), block(16, 16), block(16, 16, 2, groups=16)
        self.neck, self.head = block(16, 24, 2), nn.Linear(24 * 4 * 4, classes)

    def features(self, image):
        early = self.stem(image)
        return self.neck(self.depthwise(early + self.body(early)))

    def forward(self, image):
        return self.head(self.features(image).flatten(1))


class Wide(nn.Module):
    """Large enough for a runtime to share a convolution out among threads."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(block(3, 64), block(64, 64), block(64, 64, 2), block(64, 64), block(64, 64))
        self.head = nn.Linear(64, 10)

    def forward(self, image):
        return self.head(self.layers(image).mean((2, 3)))


class Branching(Classifier):
    def forward(self, image):
        return super().forward(image if image.mean() > 0 else -image)


class Dropping(Classifier):
    def forward(self, image):
        return self.head(F.dropout(self.features(image).flatten(1), 0.3))


class Swishing(Classifier):
    def forward(self, image):
        return self.head(F.silu(self.neck(self.depthwise(F.hardswish(self.stem[:2](image)).tanh()))).flatten(1))


class Tagger(Classifier):
    """NHWC in, with ConvNeXt's LayerNorm and GELU."""

    def __init__(self):
        super().__init__(30)
        self.norm, self.mix = nn.LayerNorm(24), nn.Linear(24, 24)

    def forward(self, image):
        features = self.features(image.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return (6 * self.head(F.gelu(self.mix(self.norm(features))).flatten(1))).sigmoid()


class Reid(Classifier):
    """With OSNet's channel gate."""

    def __init__(self):
        super().__init__(32)
        self.gate = nn.Conv2d(24, 24, 1)

    def forward(self, image):
        features = self.features(image)
        return self.head((features * self.gate(F.adaptive_avg_pool2d(features, 1)).sigmoid()).flatten(1))


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.head = block(3, 8, 2), nn.Conv2d(8, 5, 1)
        self.up = nn.Upsample(scale_factor=2, mode="bilinear")

    def forward(self, image):
        return self.up(self.head(self.stem(image)))


class Yolact(nn.Module):
    def __init__(self, deformable=False):
        super().__init__()
        self.stem = nn.Sequential(block(3, 8, 2), block(8, 8, 2))
        self.heads = nn.ModuleList(nn.Conv2d(8, values, 3, padding=1) for values in (4, 6, 4, 3))
        self.offsets = nn.Conv2d(8, 18, 1) if deformable else None
        if deformable:
            from torchvision.ops import DeformConv2d

            self.deform = DeformConv2d(8, 8, 3, padding=1)

    def forward(self, image):
        features = self.stem(image)
        if self.offsets is not None:
            features = self.deform(features, self.offsets(features))
        boxes, scores, coefficients = (head(features).permute(0, 2, 3, 1).flatten(1, 2) for head in self.heads[:3])
        return boxes, (4 * scores).softmax(-1), coefficients.tanh(), self.heads[3](features).relu()


class Detector(nn.Module):
    """Pixel boxes and 0-1 scores in one output, as in YOLO's head."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(block(3, 16, 2), block(16, 16, 2))
        self.boxes, self.scores = nn.Conv2d(16, 4, 1), nn.Conv2d(16, 3, 1)

    def forward(self, image):
        features = self.stem(image)
        boxes, scores = self.boxes(features).sigmoid() * 640, (self.scores(features) * 5 - 3).sigmoid()
        return torch.cat([boxes.flatten(2), scores.flatten(2)], 1)


class Bert(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.types, self.norm = nn.Embedding(50, 16), nn.Embedding(2, 16), nn.LayerNorm(16)
        self.projections, self.out = nn.Linear(16, 48), nn.Linear(16, 16)

    def forward(self, ids, mask, types):
        hidden = self.norm(self.words(ids) + self.types(types))
        query, key, value = (
            part.reshape(1, -1, 2, 8).transpose(1, 2) for part in self.projections(hidden).chunk(3, -1)
        )
        attended = F.scaled_dot_product_attention(query, key, value, mask.bool()[:, None, None, :])
        hidden = hidden + F.gelu(self.out(attended.transpose(1, 2).flatten(2)))
        weights = mask.unsqueeze(-1).float()
        return (hidden * weights).sum(1) / weights.sum(1)


class WrappingBert(Bert):
    def forward(self, ids, mask, types):
        return super().forward(ids % 47, mask, types)


class Grey(nn.Module):
    def __init__(self):
        super().__init__()
        self.only = nn.Conv2d(1, 4, 3, 2)

    def forward(self, image):
        return self.only(image)


class Eleven(nn.Module):
    """Eleven same-shaped outputs, the last computed first."""

    def __init__(self):
        super().__init__()
        self.heads = nn.ModuleList(nn.Conv2d(5, 3, 3, padding=1) for _ in range(11))

    def forward(self, values):
        return tuple(reversed([head(values) for head in self.heads]))


class Scaling(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor([1.5]))


class Awkward(Scaling):
    """One output for each operator that a converter gets silently wrong."""

    def forward(self, values):
        values = values * self.gain
        return {
            "sum": values.sum(1),
            "mean": values.mean(2),
            "cube": values**3,
            "pool": F.avg_pool2d(values, 3, 2, 1, ceil_mode=True),
            "fmod": torch.fmod(values, 0.7),
            "remainder": torch.remainder(values, 0.7),
            "gelu": F.gelu(values),
        }


class Unconvertible(Scaling):
    """One output for each operator that a converter refuses or crashes on."""

    def __init__(self):
        super().__init__()
        self.norm, self.places = nn.BatchNorm1d(8), nn.Embedding(9, 4)
        self.norm.running_var.uniform_(0.5, 2)
        self.reader, self.line = nn.GRU(8, 5, batch_first=True, bidirectional=True), nn.Conv1d(4, 1, 3)

    def forward(self, values):
        values = values * self.gain
        patched = values.clone()
        patched[:, 1:3, :, :2] = values[:, :2, :, 6:].sigmoid()
        return {
            "focus": values[..., 1::2, ::2],
            "patched": patched,
            "classes": values.argmax(1),
            "running": values.cumsum(2),
            "chosen": torch.where(values > 0.3, values, values.tanh()),
            "places": self.places((values[:, 0, 0] > 0).long().cumsum(1)),
            "unit": F.normalize(values, dim=-1),
            "tokens": self.norm(values.reshape(-1, 8)).reshape(1, -1, 8),
            "bicubic": F.interpolate(values, size=(11, 13), mode="bicubic"),
            "pyramid": F.adaptive_avg_pool2d(values, 3),
            "picked": values[:, [2, 1, 0]].repeat(1, 1, 2, 1),
            "state": self.reader(values[:, 0])[1],
            "whole": F.layer_norm(values, values.shape[1:]),
            "below": values < -0.1,
            "causal": values.masked_fill(torch.ones(8, 8).triu(1).bool(), -1e4).softmax(-1),
            "line": self.line(values.flatten(2)),
            "scalar": values.square().mean(),
            "rotary": values.flatten(2)[..., 1::2],
            "first": values[0].sigmoid(),
            "groups": F.group_norm(F.pixel_unshuffle(values, 2), 2),
            "stretched": F.interpolate(values.flatten(2), size=100, mode="linear"),
            "overhang": F.avg_pool2d(values, 3, 2, ceil_mode=True),
            "anchors": torch.arange(12.0).reshape(3, 4) * self.gain,
            "twin": patched,
        }


class Windows(nn.Module):
    """Swin's attention within windows, which takes six axes."""

    def __init__(self):
        super().__init__()
        self.stem, self.projections = nn.Conv2d(3, 8, 4, 4), nn.Linear(8, 24)
        self.mask = nn.Parameter(torch.randn(1, 4, 1, 16, 16))

    def forward(self, image):
        windows = F.mish(self.stem(image)).reshape(1, 8, 2, 4, 2, 4).permute(0, 2, 4, 3, 5, 1).reshape(4, 16, 8)
        query, key, value = self.projections(windows).reshape(4, 16, 3, 2, 4).permute(2, 0, 3, 1, 4).unbind(0)
        scores = ((query @ key.mT).reshape(1, 4, 2, 16, 16) + self.mask).reshape(4, 2, 16, 16)
        attended = scores.softmax(-1) @ value
        return attended.reshape(1, 2, 2, 2, 4, 4, 4).permute(0, 3, 6, 1, 4, 2, 5).reshape(1, 8, 8, 8)


class Sorting(Scaling):
    def forward(self, values):
        return values.cumsum(1).sort(-1).values


class WithoutNan(Scaling):
    def forward(self, values):
        return values.log().nan_to_num()


class Angular(Scaling):
    def forward(self, values):
        return (values * self.gain).atan()


class Faint(nn.Module):
    """Weights below fp16's smallest normal number, on large activations."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 8, 3), nn.Conv2d(8, 4, 3)
        self.first.weight.data *= 2000
        self.second.weight.data /= 1500

    def forward(self, image):
        return self.second(self.first(image).relu())


class Squaring(nn.Module):
    """A hand-written normalisation whose squares pass 65504."""

    def __init__(self):
        super().__init__()
        self.wide = nn.Conv2d(3, 8, 3, 4)
        self.wide.weight.data *= 600

    def forward(self, image):
        hidden = self.wide(image)
        squares = hidden * hidden
        return hidden / (squares.mean((2, 3), keepdim=True) + 1).sqrt(), squares


class TopK(nn.Module):
    """Ends as YOLO26 does: the best rows, each with four corners, a score and a class."""

    def __init__(self, apart=False):
        super().__init__()
        self.stem, self.head, self.apart = block(3, 16, 2), nn.Conv2d(16, 4 + 5, 3, padding=1), apart
        cells = torch.stack(torch.meshgrid(torch.arange(16.0), torch.arange(16.0), indexing="xy")).flatten(1).T
        self.register_buffer("centres", cells * 20 + 10)

    def forward(self, image):
        sides, logits = self.head(self.stem(image)).flatten(2).transpose(1, 2).split([4, 5], -1)
        boxes = torch.cat(
            [self.centres - 40 * sides[..., :2].sigmoid(), self.centres + 40 * sides[..., 2:].sigmoid()], -1
        )
        best, classes = (4 * logits - 3).sigmoid().max(-1)
        scores, index = best.topk(100, dim=1)
        boxes, classes = boxes.gather(1, index[..., None].expand(-1, -1, 4)), classes.gather(1, index)
        return (boxes, scores, classes) if self.apart else torch.cat([boxes, scores[..., None], classes[..., None]], -1)


class Masked(Classifier):
    """Logits of which each photo bans some, as a vocabulary's mask does."""

    def __init__(self, low=-1e9, wrong_when_exported=False):
        super().__init__(30)
        self.low, self.wrong_when_exported = float(low), wrong_when_exported

    def forward(self, image):
        logits = super().forward(image)
        if self.wrong_when_exported and torch.onnx.is_in_onnx_export():
            logits = -logits
        return logits.masked_fill(image[:, 0, 0, :30] > 0.3, self.low)


class Features(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 4))
