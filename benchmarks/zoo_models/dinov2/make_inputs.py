import shutil

from huggingface_hub import hf_hub_download
from stand_in import photos

photos(224, 224)
for file in "config.json", "model.safetensors":
    shutil.copyfile(hf_hub_download("facebook/dinov2-small", file), file)
