"""Writes a stand-in checkpoint, saved as torchreid's trainer saves one, and photos."""

import torch
from model import osnet
from stand_in import learn_statistics, photos

torch.manual_seed(0)
model = learn_statistics(osnet(), photos(256, 128))
torch.save({"epoch": 60, "state_dict": torch.nn.DataParallel(model).state_dict()}, "osnet.pth")
