import torch
from transformers import AutoModel


def dinov2() -> torch.nn.Module:
    return AutoModel.from_pretrained(".")
