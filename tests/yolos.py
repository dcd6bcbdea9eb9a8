"""Saves tiny Ultralytics checkpoints as its trainer does, each with its own `predict`'s answers for one photo.

python -m tests.yolos FOLDER PHOTO NAME...
"""

import sys
from pathlib import Path

import numpy as np
import torch
from ultralytics import YOLO
from ultralytics.data.augment import classify_transforms
from ultralytics.nn import tasks

from tests.project import MEAN, STD, pictures

SIDE, NAMES = 64, {0: "cat", 1: "traffic light", 2: "null"}
NETWORKS = {
    "detect": (tasks.DetectionModel, "Detect", []),
    "end_to_end": (tasks.DetectionModel, "Detect", []),
    "segment": (tasks.SegmentationModel, "Segment", [8, 16]),
    "pose": (tasks.PoseModel, "Pose", [[5, 3]]),
    "obb": (tasks.OBBModel, "OBB", [1]),
    "classify": (tasks.ClassificationModel, "Classify", []),
}


def network(name):
    """Four convolutions and the real head, on two scales."""
    make, head, arguments = NETWORKS[name]
    backbone = [[-1, 1, "Conv", [width, 3, 2]] for width in (8, 16, 16, 32)]
    layers = {"backbone": backbone, "head": [[-1 if name == "classify" else [2, 3], 1, head, ["nc", *arguments]]]}
    own = {"pose": {"kpt_shape": [5, 3]}, "end_to_end": {"end2end": True, "reg_max": 1}}.get(name, {})
    torch.manual_seed(0)
    model = make({"nc": len(NAMES), **layers, **own}, verbose=False)
    batch = torch.tensor(np.stack([one.resize((SIDE, SIDE)) for one in pictures()]) / 255).float().permute(0, 3, 1, 2)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.reset_running_stats()
            layer.momentum, layer.bias.data = None, layer.bias.data + 1
    with torch.no_grad():
        model.train()(batch)
    for scores in getattr(model.model[-1], "one2one_cv3" if name == "end_to_end" else "cv3", []):
        scores[-1].weight.data *= 2  # so that some detections are confident
        scores[-1].bias.data = -3 - scores[-1].weight.data.sum((1, 2, 3))
    for sides in getattr(model.model[-1], "cv2", []) if name != "end_to_end" else []:
        sides[-1].bias.data = -torch.arange(16.0).repeat(4) / 2  # and their boxes smaller than the photo
    if name == "classify":
        model.transforms = classify_transforms(SIDE, MEAN, STD)
    model.names, model.end2end = NAMES, name == "end_to_end"
    return model.eval().half()


def answers(checkpoint, photo, name):
    options = {"nms": False} if name == "end_to_end" else {}
    result = YOLO(checkpoint).predict(photo, rect=False, verbose=False, **options)[0]
    return (result.probs if name == "classify" else result.obb if name == "obb" else result.boxes).data.numpy()


if __name__ == "__main__":
    folder, photo = Path(sys.argv[1]), sys.argv[2]
    for name in sys.argv[3:]:
        arguments = {"imgsz": SIDE, "task": name.replace("end_to_end", "detect")}
        saved = {"model": None, "ema": network(name), "train_args": arguments}
        torch.save(saved, folder / f"{name}.pt")
        np.save(folder / f"{name}.npy", answers(folder / f"{name}.pt", photo, name))
