import torch
from transformers import ViTForImageClassification


def vit() -> torch.nn.Module:
    return ViTForImageClassification.from_pretrained(".")
