"""Writes two stand-in checkpoints, on a pretrained backbone, and photos."""

import torch
from model import Yolact
from stand_in import learn_statistics, photos

for file, deformable in ("yolact.pth", False), ("yolact_dcn.pth", True):
    torch.manual_seed(0)
    model = Yolact(deformable, pretrained=True)
    for layer in model.backbone.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.num_batches_tracked.fill_(1)  # these have real statistics already
    model.heads[1].weight.data *= 12  # confident scores
    torch.save(learn_statistics(model, photos(256, 256)).state_dict(), file)
