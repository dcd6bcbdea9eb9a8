"""Fetches whisper-tiny, and writes spoken sentences with their text."""

import csv
from pathlib import Path

import soundfile
from huggingface_hub import snapshot_download
from spoken import RATE, spoken

snapshot_download("openai/whisper-tiny", local_dir="whisper-tiny", allow_patterns=["*.json", "*.txt", "*.safetensors"])
Path("speech").mkdir(exist_ok=True)
with Path("speech.csv").open("w", encoding="utf-8", newline="") as file:
    csv.writer(file).writerow(["file", "text"])
    for number in range(20):
        text, audio = spoken(number)
        soundfile.write(f"speech/{number}.wav", audio, RATE)
        csv.writer(file).writerow([f"{number}.wav", text])
