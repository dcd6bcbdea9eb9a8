"""`make_inputs.py minilm|reranker|sst2`. The sentences are Python's own help texts, and reviews from a few patterns."""

import itertools
import json
import random
import re
import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

NAME, KIND = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "embedding"),
    "reranker": ("cross-encoder/ms-marco-MiniLM-L6-v2", "ranking"),
    "sst2": ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "classes"),
}[sys.argv[1]]
PARTS = ["the plot", "the acting", "its last hour", "the score", "every joke", "the camera work", "this sequel"]
VIEWS = [
    "a delight",
    "dull",
    "fine , mostly",
    "not what i hoped for",
    "oddly moving",
    "too long",
    "never boring",
    "a mess",
]
seeded = random.Random(0)

prose = " ".join(" ".join(topics.values()).split())
sentences = sorted({one for one in re.split(r"(?<=\.) ", prose) if re.fullmatch(r"[A-Z][\w ,’-]{30,140}\.", one)})
texts = [seeded.sample(sentences, 400)]
if KIND == "ranking":  # half of the queries come from their own passage
    texts.insert(0, [" ".join(seeded.choice([one, seeded.choice(sentences)]).split()[2:7]) for one in texts[0]])
elif KIND == "classes":
    patterns = itertools.product(PARTS, VIEWS, ["and", "but", "although"], PARTS, VIEWS)
    texts = [["{} is {} , {} {} is {} .".format(*one) for one in seeded.sample(list(patterns), 400)]]

model = (AutoModel if KIND == "embedding" else AutoModelForSequenceClassification).from_pretrained(NAME)
model.config.save_pretrained("config")
torch.save({f"net.{name}": tensor for name, tensor in model.state_dict().items()}, "model.pt")
tokenizer = AutoTokenizer.from_pretrained(NAME)
tokens = dict(tokenizer(*texts, padding="max_length", truncation=True, max_length=48, return_tensors="np"))
tokens = {name: tokens[name] for name in ["input_ids", "attention_mask", "token_type_ids"][: 2 + (KIND != "classes")]}
np.savez("calibration.npz", **{name: values[:100] for name, values in tokens.items()})
np.savez("validation.npz", **{name: values[100:] for name, values in tokens.items()})
net = {"checkpoint": "model.pt", "build": "model.py:Text", "build_args": {"embeds": KIND == "embedding"}}
net |= {"calibration": "calibration.npz", "validation": "validation.npz", "outputs": {"y": {"kind": KIND}}}
net |= {"inputs": {name: {"shape": [1, 48], "dtype": "int64"} for name in tokens}}
Path("params.yaml").write_text(json.dumps({"models": {"net": net}, "targets": {}}))
