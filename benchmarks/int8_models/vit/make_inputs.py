"""`make_inputs.py vit PHOTOS`"""

import json
import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

shutil.copytree(sys.argv[2], "photos", dirs_exist_ok=True)
for file in "config.json", "model.safetensors":
    shutil.copyfile(hf_hub_download("google/vit-base-patch16-224", file), file)
net = {"checkpoint": "model.safetensors", "build": "model.py:vit", "calibration": "photos"}
net |= {"inputs": {"pixel_values": {"shape": [1, 3, 224, 224], "preprocess": {"mean": 0.5, "std": 0.5}}}}
net |= {"outputs": {"logits": {"kind": "classes"}}}
Path("params.yaml").write_text(json.dumps({"models": {"net": net}, "targets": {}}))
