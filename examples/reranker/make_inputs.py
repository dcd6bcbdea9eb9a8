"""Fetches the MiniLM cross-encoder, and writes a question and a passage on each line, with a tab between them."""

from itertools import product
from pathlib import Path

from huggingface_hub import snapshot_download

QUESTIONS = [
    "why is the train late",
    "how long does the battery last",
    "how do bees find home",
    "what makes bread rise",
]
PASSAGES = [
    "Heavy snow has closed the line to the coast, and every train is delayed by an hour or more.",
    "The battery lasts two days.",
    "Bees find their way back to the hive by the angle of the sun, even when it is behind a cloud.",
    "Yeast gives off gas as it feeds, so dough rises faster in a warm kitchen.",
    "Rents have doubled.",
    "The central bank has left its rates unchanged for a third month, as most analysts had expected it to.",
    "A charger is included.",
    "Her second novel is about a lighthouse keeper and his brother.",
]

files = ["*.json", "vocab.txt", "model.safetensors"]
snapshot_download("cross-encoder/ms-marco-MiniLM-L6-v2", local_dir="reranker", allow_patterns=files)
Path("pairs.txt").write_text("".join(f"{a}\t{b}\n" for a, b in product(QUESTIONS, PASSAGES)), encoding="utf-8")
