import torch
from transformers import DetrForObjectDetection


def detr() -> torch.nn.Module:
    return DetrForObjectDetection.from_pretrained(".")
