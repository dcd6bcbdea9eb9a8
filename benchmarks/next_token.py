"""How far MNN's weight precisions move a language model's probabilities for the next token.

Every build is fed PyTorch's own continuation of each prompt, so that one changed token does not change the rest.
`python -m benchmarks.next_token [PROJECT]` takes a project from `init`, and by default makes one of examples/smollm.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.projects import project, run
from paritygate.pipeline._support.process.workspace import outside_workspace
from paritygate.pipeline.backends.mnn.convert import convert
from paritygate.pipeline.runtime.generation import Decoding
from paritygate.pipeline.runtime.mnn_runner import Model

TOKENS = 12  # of each prompt's continuation
Text = tuple[list[int], list[int], torch.Tensor]  # a prompt, its continuation, and the logits of each token of that


def continued(checkpoint: Path, prompts: list[str]) -> list[Text]:
    model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    tokenizer, texts = AutoTokenizer.from_pretrained(checkpoint), []
    for prompt in prompts:
        given = tokenizer(prompt, return_tensors="pt")
        made = model.generate(
            **given, max_new_tokens=TOKENS, do_sample=False, output_logits=True, return_dict_in_generate=True
        )
        ids = given.input_ids[0].tolist()
        texts.append((ids, made.sequences[0, len(ids) :].tolist(), torch.cat(made.logits)))
    return texts


def logits_of(file: Path, bundle: Path, texts: list[Text]) -> torch.Tensor:
    """Those of a file with the ports of the released decoder."""
    spec, settings = (json.loads((one / "model.json").read_bytes()) for one in (bundle / "decoder", bundle))
    model, names = Model(spec | {"files": [str(file)]}, threads=1), [port["name"] for port in spec["inputs"]]
    cache, found = [settings["join_args"][key] for key in ("cache_shape", "context")], []
    for prompt, tokens, _ in texts:
        decoding = Decoding(lambda *arrays: model.run(dict(zip(names, arrays, strict=True))).values(), *cache)
        found += [decoding.feed(piece) for piece in [prompt, *([one] for one in tokens[:-1])]]
    return torch.tensor(np.array(found))


def report(name: str, file: Path, got: torch.Tensor, expected: torch.Tensor) -> None:
    ours, own = got.double().log_softmax(1), expected.double().log_softmax(1)
    moved, divergence = (ours.exp() - own.exp()).abs().sum(1) / 2, (own.exp() * (own - ours)).sum(1).mean()
    same = (ours.argmax(1) == own.argmax(1)).sum()
    figures = f"{moved.mean():.2g} | {moved.max():.2g} | {divergence:.2g} | {same} of {len(own)}"
    print(f"| `{name}` | {file.stat().st_size / 1e6:.0f} MB | {figures} |", flush=True)


def main(given: list[str]) -> None:
    folder = Path(given[0]).absolute() if given else project("smollm")
    if not given:
        run(folder, "dvc", "repro")
    bundle = next(folder.glob("artifacts/*/release/*-mnn"))
    artifacts = bundle.parents[1]
    texts = continued(folder / artifacts.name, (folder / "prompts.txt").read_text().splitlines())
    expected, released = torch.cat([logits for *_, logits in texts]), bundle / "decoder/model.mnn"
    report("fp16", released, logits_of(released, bundle, texts), expected)
    for precision in "int8-weights", "int4-weights":
        with outside_workspace("benchmark") as workspace:
            file = workspace.scratch / "decoder.mnn"
            convert(next(artifacts.glob("simplify/output/**/decoder/model.onnx")), file, precision, {}, workspace)
            report(precision, file, logits_of(file, bundle, texts), expected)


if __name__ == "__main__":
    main(sys.argv[1:])
