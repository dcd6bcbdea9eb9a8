"""Fetches pretrained MiniLM, and tokenises padded sentences."""

from itertools import product

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"
OPENINGS = ["", "Nobody expected that ", "I read this morning that ", "According to the notice by the door, "]
FACTS = [
    "the train to the coast is late again",
    "bread rises faster in a warm kitchen",
    "the central bank has left its rates unchanged for a third month",
    "cats sleep",
    "the compiler rejects the loop because its index may overflow",
    "heavy snow has closed the mountain pass",
    "the striker scored twice in the last ten minutes of the final",
    "vaccines must be kept cold",
    "her second novel is about a lighthouse keeper and his brother",
    "the battery lasts two days",
    "bees find their way home by the angle of the sun",
    "rents have doubled",
]

model = AutoModel.from_pretrained(NAME)
model.config.save_pretrained("config")
torch.save({f"bert.{name}": tensor for name, tensor in model.state_dict().items()}, "minilm.pt")
sentences = [f"{opening}{fact}." for opening, fact in product(OPENINGS, FACTS)]
tokens = AutoTokenizer.from_pretrained(NAME)(sentences, padding="max_length", max_length=32, return_tensors="np")
np.savez("sentences.npz", **tokens)
