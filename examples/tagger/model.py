"""A multi-label tagger that takes its image as NHWC, as taggers ported from TensorFlow do."""

import timm
import torch


class Tagger(torch.nn.Module):
    def __init__(self, tags: int = 200) -> None:
        super().__init__()
        self.net = timm.create_model("convnext_atto", num_classes=tags, ls_init_value=0.5)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.net(image.permute(0, 3, 1, 2)).sigmoid()
