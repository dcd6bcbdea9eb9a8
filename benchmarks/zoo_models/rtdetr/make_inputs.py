"""RT-DETR-L with stand-in weights: a top-k in the middle, and deformable attention after it."""

import torch
from stand_in import learn_statistics, photos
from ultralytics.nn.tasks import RTDETRDetectionModel

torch.manual_seed(0)
batch = photos(320, 320, normalize=False)
model = RTDETRDetectionModel("rtdetr-l.yaml", verbose=False)
for layer in model.model[-1].modules():  # those that start at zero would leave the boxes and the sampling untested
    if isinstance(layer, torch.nn.Linear) and not layer.weight.any():
        torch.nn.init.normal_(layer.weight, std=0.01)
torch.save({"model": learn_statistics(model, batch).half()}, "best.pt")
