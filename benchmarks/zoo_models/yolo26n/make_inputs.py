"""YOLO26n with stand-in weights. Its head ends in a top-k, and needs no NMS."""

import torch
from stand_in import learn_statistics, photos
from ultralytics.nn.tasks import DetectionModel

torch.manual_seed(0)
batch = photos(320, 320, normalize=False)
model = learn_statistics(DetectionModel("yolo26n.yaml", verbose=False), batch)
for branch in model.model[-1].one2one_cv3:  # so that some detections are confident
    branch[-1].weight.data *= 5
    branch[-1].bias.data.fill_(-6)
model.end2end = True
torch.save({"model": model.half()}, "best.pt")
