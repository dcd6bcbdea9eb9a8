import torch
from transformers import Dinov2Config, Dinov2Model


def dinov2() -> torch.nn.Module:
    return Dinov2Model(Dinov2Config.from_json_file("config.json"))
