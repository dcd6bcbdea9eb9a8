"""Trains YOLO11n for a few minutes on made-up scenes of shapes, so that it has real answers and a real mAP."""

import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel

SIDE, STEPS, BATCH = 128, 700, 8
SHAPES = ["box", "disc", "triangle"]
random = np.random.default_rng(0)


def scene() -> tuple[Image.Image, list[list[float]]]:
    """An image, and YOLO's row for each shape on it: the class, the centre, the width and the height."""
    blotches = random.integers(0, 120, (4, 4, 3), np.uint8)
    image, rows = Image.fromarray(blotches).resize((SIDE, SIDE), Image.Resampling.BICUBIC), []
    draw = ImageDraw.Draw(image)
    for cell in random.permutation(4)[: random.integers(1, 5)]:
        kind, size = int(random.integers(3)), random.integers(14, 60, 2)
        left, top = (np.array(divmod(cell, 2)) * SIDE // 2 + random.integers(0, SIDE // 2 - size)).tolist()
        right, bottom = left + int(size[0]), top + int(size[1])
        colour = tuple(random.integers(110, 256, 3).tolist())
        if SHAPES[kind] == "triangle":
            draw.polygon([(left, bottom), (right, bottom), ((left + right) / 2, top)], colour)
        else:
            (draw.rectangle if SHAPES[kind] == "box" else draw.ellipse)([left, top, right, bottom], colour)
        rows.append([kind, *(np.array([(left + right + 1) / 2, (top + bottom + 1) / 2, *(size + 1)]) / SIDE).tolist()])
    return image, rows


torch.manual_seed(0)
model = DetectionModel("yolo11n.yaml", nc=len(SHAPES), verbose=False).to(memory_format=torch.channels_last).train()
model.args = get_cfg()
optimizer = torch.optim.AdamW([one for name, one in model.named_parameters() if ".dfl" not in name])
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=STEPS, pct_start=0.15)
for _ in range(STEPS):
    images, labels = zip(*(scene() for _ in range(BATCH)), strict=True)
    rows = torch.tensor([[at, *row] for at, own in enumerate(labels) for row in own])
    batch = {"img": torch.tensor(np.stack(images)).permute(0, 3, 1, 2) / 255, "batch_idx": rows[:, 0]}
    optimizer.zero_grad()
    model(batch | {"cls": rows[:, 1:2], "bboxes": rows[:, 2:]})[0].sum().backward()
    optimizer.step()
    schedule.step()
model.criterion, model.args, model.names = None, dict(model.args) | {"imgsz": SIDE}, dict(enumerate(SHAPES))
model = model.to(memory_format=torch.contiguous_format).eval().half()
torch.save({"epoch": -1, "model": model, "ema": None, "train_args": model.args}, "best.pt")  # as its trainer does

for folder in "images", "labels":
    Path(folder).mkdir()
for number in range(300):
    image, own = scene()
    image.save(f"images/{number:03}.png")
    Path(f"labels/{number:03}.txt").write_text("".join(" ".join(map(str, row)) + "\n" for row in own))
settings = {"checkpoint": "best.pt", "trust_pickle": True, "calibration": "images"}
settings["inputs"] = {"image": {"shape": [1, 3, SIDE, SIDE], "preprocess": {"resize": "letterbox", "antialias": False}}}
settings["outputs"] = {"detections": {"kind": "detections", "labels": "labels", "names": SHAPES}}
Path("params.yaml").write_text(json.dumps({"models": {"net": settings}, "targets": {}}))
