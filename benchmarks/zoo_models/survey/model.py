"""Published architectures by name, as `library:name`."""

import torch


class FirstOutput(torch.nn.Module):
    def __init__(self, net: torch.nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        returned = self.net(*inputs)
        return next(iter(returned.values())) if isinstance(returned, dict) else returned


def build(name: str) -> torch.nn.Module:
    library, _, model = name.partition(":")
    if library == "timm":
        import timm

        return timm.create_model(model)
    if library == "torchvision":
        from torchvision import models

        backbone = {"weights_backbone": None} if model in models.list_models(models.segmentation) else {}
        return FirstOutput(models.get_model(model, **backbone))
    if library == "ultralytics":
        from ultralytics import YOLO

        net = YOLO(f"{model}.yaml").model
        net.model[-1].export, net.model[-1].format = True, "onnx"
        return net
    from transformers import AutoConfig, AutoModel

    return FirstOutput(AutoModel.from_config(AutoConfig.from_pretrained("config")))
