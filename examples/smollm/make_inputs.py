"""Fetches SmolLM2-135M. Then: paritygate init smollm --calibration prompts.txt"""

from huggingface_hub import snapshot_download

snapshot_download(
    "HuggingFaceTB/SmolLM2-135M-Instruct", local_dir="smollm", allow_patterns=["*.json", "*.txt", "model.safetensors"]
)
