import torch


def for_export(model: torch.nn.Module) -> torch.nn.Module:
    model.model[-1].export = True  # the detections alone
    return model
