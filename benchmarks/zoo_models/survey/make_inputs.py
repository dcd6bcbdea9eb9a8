"""Writes net.pt, the samples and params.yaml for one model of the survey."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from model import FirstOutput, build
from stand_in import MEAN, STD, learn_statistics, photos

SIDE, TOKENS, LAYERS = 224, 24, 2


def vision(name: str) -> tuple[torch.nn.Module, dict]:
    net = build(name)
    side = getattr(net, "default_cfg", {}).get("input_size", [SIDE])[-1]
    image = {"shape": [1, 3, side, side], "preprocess": {"mean": MEAN.tolist(), "std": STD.tolist()}}
    return learn_statistics(net, photos(side, side)), {"calibration": "photos", "inputs": {"image": image}}


def text(repository: str) -> tuple[torch.nn.Module, dict]:
    from transformers import AutoModel, AutoTokenizer

    net = AutoModel.from_pretrained(repository, num_hidden_layers=LAYERS)
    tokenizer = AutoTokenizer.from_pretrained(repository)
    net.config.save_pretrained("config")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    words = torch.nn.Conv2d.__doc__.split()
    sentences = [" ".join(words[start : start + 3 + start % 11]) for start in range(0, 320, 10)]
    tokens = tokenizer(sentences, padding="max_length", truncation=True, max_length=TOKENS, return_tensors="np")
    inputs = {name: {"shape": [1, TOKENS], "dtype": "int64"} for name in ("input_ids", "attention_mask")}
    np.savez("sentences.npz", **{name: tokens[name] for name in inputs})
    return FirstOutput(net), {"calibration": "sentences.npz", "inputs": inputs, "code": ["config"]}


torch.manual_seed(0)
name, short = sys.argv[1:]
net, settings = text(name.partition(":")[2]) if name.startswith("transformers:") else vision(name)
torch.save(net.state_dict(), "net.pt")
settings |= {"checkpoint": "net.pt", "build": "model.py:build", "build_args": {"name": name}}
chips = {"ncnn": {"backend": "ncnn"}, "mnn": {"backend": "mnn"}, "rk3588": {"backend": "rknn", "platform": "rk3588"}}
targets = {f"{short}-{chip}": {"model": short, "precision": "fp16", **own} for chip, own in chips.items()}
Path("params.yaml").write_text(json.dumps({"models": {short: settings}, "targets": targets}, indent=1))
