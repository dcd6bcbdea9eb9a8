import torch


def for_export(model: torch.nn.Module) -> torch.nn.Module:
    model.model[-1].export = True  # one tensor instead of six
    return model
