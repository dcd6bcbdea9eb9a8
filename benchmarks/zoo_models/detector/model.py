"""A dense detector on a pretrained backbone, with pixel boxes and 0-1 scores in one output as YOLO has them."""

import timm
import torch
from torch import nn

SIZE, STRIDE, CLASSES = 224, 16, 20


class Detector(nn.Module):
    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = timm.create_model("resnet18.a1_in1k", pretrained, features_only=True, out_indices=(3,))
        self.neck = nn.Sequential(nn.Conv2d(256, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU())
        self.boxes, self.scores = nn.Conv2d(64, 4, 1), nn.Conv2d(64, CLASSES, 1)
        cells = torch.arange(SIZE // STRIDE) * float(STRIDE)
        corners = torch.stack(torch.meshgrid(cells, cells, indexing="xy")).flatten(1)
        self.register_buffer("origin", torch.cat([corners, torch.full_like(corners, STRIDE)])[None])

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        features = self.neck(self.backbone(image)[0])
        boxes = self.boxes(features).flatten(2).sigmoid() * (4 * STRIDE) + self.origin
        return torch.cat([boxes, self.scores(features).flatten(2).sigmoid()], 1)
