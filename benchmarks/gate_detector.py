"""A small dense detector for `gate_nms`, trained on the spot, and its real outputs from each runtime."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import timm
import torch
from PIL import Image
from torch import nn
from torchvision.ops import generalized_box_iou_loss

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.process.warm import keep_warm
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.places.cpu import Cpu
from paritygate.pipeline.standalone.run import ModelRun
from paritygate.schemas.params import Tools

SIDE, STRIDE, CLASSES = 160, 16, 6
TRAINING, CALIBRATION, MEASURED, STEPS = 480, 32, 256, 500
BUILDS = {f"{one}-{to}": {"backend": one, "precision": to} for to in ("fp16", "int8") for one in ("ncnn", "mnn")}
CENTRES = (torch.cartesian_prod(*[torch.arange(SIDE // STRIDE)] * 2).flip(1).T + 0.5) * STRIDE  # x and y × cells


class Detector(nn.Module):
    """ResNet-18 up to stride 16. For each cell it gives the distances to a box's sides, and a logit for each class."""

    def __init__(self) -> None:
        super().__init__()
        net = timm.create_model("resnet18.a1_in1k", pretrained=True)
        self.backbone = nn.Sequential(net.conv1, net.bn1, net.act1, net.maxpool, net.layer1, net.layer2, net.layer3)
        self.neck = nn.Sequential(nn.Conv2d(256, 48, 1), nn.ReLU(), nn.Conv2d(48, 48, 3, padding=1), nn.ReLU())
        self.sides, self.logits = nn.Conv2d(48, 4, 3, padding=1), nn.Conv2d(48, CLASSES, 1)

    def head(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        features = self.neck(features)
        return self.sides(features), self.logits(features)

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.head(self.backbone(image))


def as_boxes(sides: torch.Tensor) -> torch.Tensor:
    """Batch × cells × corners."""
    reach = nn.functional.softplus(sides.flatten(2)) * STRIDE
    return torch.cat([CENTRES - reach[:, :2], CENTRES + reach[:, 2:]], 1).transpose(1, 2)


def scenes(photos: list[Image.Image], count: int, random: np.random.Generator) -> list[torch.Tensor]:
    """Images with crops of the first photos pasted on one of the others, and each cell's box and class (-1: none)."""
    images, boxes, classes = [], torch.zeros(count, CENTRES.shape[1], 4), torch.full((count, CENTRES.shape[1]), -1)
    for at in range(count):
        image = photos[random.integers(CLASSES, len(photos))].copy()
        for number in random.integers(0, CLASSES, random.integers(1, 8)):
            size, crop = random.integers(28, 72, 2), random.integers(0, 30, 4) * [1, 1, -1, -1] + [0, 0, SIDE, SIDE]
            corner = random.integers(0, SIDE - size)
            image.paste(photos[number].resize(size.tolist(), box=crop.tolist()), corner.tolist())
            box = torch.tensor([*corner, *corner + size])
            inside = ((box[:2, None] < CENTRES) & (box[2:, None] > CENTRES)).all(0)
            boxes[at, inside], classes[at, inside] = box.float(), number
        images.append(torch.tensor(np.array(image)).permute(2, 0, 1) / 58 - 2)
    return [torch.stack(images), boxes, classes]


def trained(images: torch.Tensor, boxes: torch.Tensor, classes: torch.Tensor) -> Detector:
    """Only the head learns."""
    model = Detector().eval()
    with torch.no_grad():
        features = torch.cat([model.backbone(batch) for batch in images.split(32)])
    optimizer = torch.optim.Adam([one for name, one in model.named_parameters() if "backbone" not in name], 3e-3)
    for _ in range(STEPS):
        batch = torch.randint(len(images), (16,))
        (sides, logits), found = model.head(features[batch]), classes[batch] >= 0
        wanted = (classes[batch][:, None] == torch.arange(CLASSES)[:, None]).float()
        loss = 5 * nn.functional.binary_cross_entropy_with_logits(logits.flatten(2), wanted)
        loss += generalized_box_iou_loss(as_boxes(sides)[found], boxes[batch][found], "mean")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model.requires_grad_(False)


def dense_outputs(folder: Path) -> dict[str, Array]:
    """For `pytorch` and each build: scenes × cells × a box's corners and each class's score. `folder` has photos."""

    def decoded(sides: torch.Tensor, logits: torch.Tensor) -> Array:
        return torch.cat([as_boxes(sides), logits.flatten(2).transpose(1, 2).sigmoid()], 2).numpy()

    torch.manual_seed(0)
    keep_warm(os.getpid())
    random = np.random.default_rng(0)
    photos = [Image.open(file).convert("RGB").resize((SIDE, SIDE)) for file in sorted(folder.glob("*.jpg"))]
    model = trained(*scenes(photos, TRAINING, random))
    samples, images = (scenes(photos, count, random)[0][:, None] for count in (CALIBRATION, MEASURED))
    found = {"pytorch": np.concatenate([decoded(*model(image)) for image in images])}
    settings = {"name": "detector", "targets": BUILDS, "emulate": False, "outputs": {"sides": {}, "logits": {}}}
    with TemporaryDirectory() as work:
        run = ModelRun(model, list(samples), settings | {"arithmetic": "fp32"}, Path(work))
        run.run()
        for name, target in zip(BUILDS, run.targets, strict=True):
            print(f"{name}: its own gate {'passed' if target.verdict.passed else 'failed'}, at {target.verdict.error}")
            runnable = target.converted.runnable(target.converted.record.interface)
            with Cpu().open(runnable, Workspace(Path(work), run.log, Tools()).inside(name)) as session:
                outputs = [session.run({"image": image.numpy()}) for image in images]
            found[name] = np.concatenate([decoded(*map(torch.tensor, one.values())) for one in outputs])
    return found
