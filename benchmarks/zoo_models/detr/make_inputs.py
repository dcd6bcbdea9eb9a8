import shutil

from huggingface_hub import hf_hub_download
from stand_in import photos

photos(320, 320)
for file in "config.json", "model.safetensors":
    shutil.copyfile(hf_hub_download("facebook/detr-resnet-50", file), file)
