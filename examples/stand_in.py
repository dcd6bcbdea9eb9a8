"""Stand-in inputs for the examples. With your own checkpoint and photos you need none of this."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from paritygate.pipeline.project.example import write_photos

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def photos(height: int, width: int, normalize: bool = True) -> torch.Tensor:
    """Writes photos/ and returns them as one NCHW batch."""
    write_photos(Path("photos"))
    pixels = np.stack([Image.open(file).resize((width, height)) for file in sorted(Path("photos").glob("*.jpg"))]) / 255
    return torch.tensor((pixels - MEAN) / STD if normalize else pixels).float().permute(0, 3, 1, 2)


def learn_statistics(model: torch.nn.Module, batch: torch.Tensor, bias: float = 0.25) -> torch.nn.Module:
    """An untrained network barely responds to its input until its BatchNorm layers have seen real data."""
    model.eval()
    for layer in model.modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm) and not layer.num_batches_tracked:
            layer.momentum = None
            layer.train()
            # Trained layers work mostly in their linear range. With none of that, a deep network is chaotic.
            torch.nn.init.constant_(layer.weight, 0.5)
            torch.nn.init.constant_(layer.bias, bias)
    with torch.no_grad():
        model(batch)
    return model.eval()
