import torch


def for_export(model: torch.nn.Module) -> torch.nn.Module:
    model.model[-1].export = True  # the detections alone
    model.model[-1].end2end = True  # with the top-k
    return model
