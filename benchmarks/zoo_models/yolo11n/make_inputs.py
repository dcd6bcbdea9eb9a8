"""YOLO11n with stand-in weights, pickled as Ultralytics' trainer pickles best.pt."""

import torch
from stand_in import learn_statistics, photos
from ultralytics.nn.tasks import DetectionModel

torch.manual_seed(0)
batch = photos(320, 320, normalize=False)
model = learn_statistics(DetectionModel("yolo11n.yaml", verbose=False), batch)
for branch in model.model[-1].cv3:  # so that some detections are confident
    branch[-1].weight.data *= 5
    branch[-1].bias.data.fill_(-6)
torch.save({"epoch": -1, "model": None, "ema": model.half(), "train_args": {"imgsz": 320}}, "best.pt")
