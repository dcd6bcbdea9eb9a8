import shutil

from huggingface_hub import hf_hub_download
from stand_in import photos

photos(224, 224)
shutil.copyfile(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors"), "model.safetensors")
