"""Instance segmentation in YOLACT's style: boxes, class scores and mask coefficients per prior, and prototypes."""

import timm
import torch
from torch import nn
from torchvision.ops import DeformConv2d

PRIORS, CLASSES, PROTOTYPES, WIDTH = 3, 21, 8, 64


def block() -> nn.Module:
    return nn.Sequential(nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.BatchNorm2d(WIDTH), nn.ReLU())


class Deformable(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.offsets, self.conv = nn.Conv2d(WIDTH, 18, 3, padding=1), DeformConv2d(WIDTH, WIDTH, 3, padding=1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.conv(features, self.offsets(features))


class Yolact(nn.Module):
    def __init__(self, deformable: bool = False, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = timm.create_model("resnet18.a1_in1k", pretrained, features_only=True, out_indices=(3, 4))
        self.lateral = nn.ModuleList(nn.Conv2d(channels, WIDTH, 1) for channels in (256, 512))
        self.refine = Deformable() if deformable else nn.Identity()
        self.tower = block()
        self.heads = nn.ModuleList(nn.Conv2d(WIDTH, PRIORS * n, 3, padding=1) for n in (4, CLASSES, PROTOTYPES))
        self.prototypes = nn.Sequential(block(), nn.Upsample(None, 2, "bilinear"), nn.Conv2d(WIDTH, PROTOTYPES, 1))

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, ...]:
        fine, coarse = (lateral(level) for lateral, level in zip(self.lateral, self.backbone(image), strict=True))
        fine = self.refine(fine + nn.functional.interpolate(coarse, scale_factor=2, mode="bilinear"))
        levels = [self.tower(fine), self.tower(coarse)]
        boxes, scores, coefficients = (
            torch.cat([head(one).permute(0, 2, 3, 1).reshape(1, -1, values) for one in levels], 1)
            for head, values in zip(self.heads, (4, CLASSES, PROTOTYPES), strict=True)
        )
        return boxes, scores.softmax(-1), coefficients.tanh(), self.prototypes(fine).permute(0, 2, 3, 1)
