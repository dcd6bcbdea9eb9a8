"""OSNet, from the torchreid package."""

import runpy
from importlib.util import find_spec
from pathlib import Path

import torch


def osnet() -> torch.nn.Module:
    # torchreid's __init__ imports its whole training stack; the network's own file needs only torch.
    spec = find_spec("torchreid")
    assert spec and spec.origin, "pip install --no-deps torchreid"
    source = Path(spec.origin).parent / "reid/models/osnet.py"
    return runpy.run_path(str(source))["osnet_x0_25"](num_classes=751, pretrained=False)
