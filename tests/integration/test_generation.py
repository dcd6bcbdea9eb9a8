"""Language models and Whisper, from their folders to generated text."""

import json
import sys

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import paritygate
from paritygate.pipeline.model.generation.check import difference_from_own
from paritygate.pipeline.model.generation.entry import generation_entry
from paritygate.pipeline.model.generation.parts import Decoder, WhisperDecoder, WhisperEncoder
from paritygate.pipeline.runtime.generation import generate, transcribe
from paritygate.schemas.generation import Generation

WORDS, END = 4000, 2
SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 4}
SMALL |= {"intermediate_size": 16, "vocab_size": WORDS, "initializer_range": 0.5, "max_position_embeddings": 48}
SMALL |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": END}


def causal(family, **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SMALL | settings)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def greedy(model, prompt, count):
    written = model.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)[0, len(prompt) :].tolist()
    return written[:-1] if written[-1] == model.generation_config.eos_token_id else written


def as_text(tokens):
    return " ".join(f"w{one}" for one in tokens)


def save(project, model):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{one}": one for one in range(WORDS)}, "w0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    for one in model, transformers.PreTrainedTokenizerFast(tokenizer_object=words):
        one.save_pretrained(project / "net")
    prompts = [np.random.default_rng(length).integers(3, WORDS, length) for length in range(1, 5)]
    (project / "prompts.txt").write_text("\n".join(map(as_text, prompts)))


def on_arrays(part):
    return torch.no_grad()(lambda *arrays: [one.numpy() for one in part(*map(torch.tensor, arrays)).values()])


def test_a_language_model_goes_from_init_to_its_own_text_with_no_edit(project):
    model, prompt = causal("llama", num_hidden_layers=1, tie_word_embeddings=True), list(range(20, 34))
    expected = greedy(model, prompt, 30)
    last = next(at for at in range(8, 30) if expected[at] not in expected[:at])
    model.generation_config.eos_token_id = [END, expected[last]]
    save(project, model)
    assert "Next: dvc repro" in project.cli("init", "net", "--calibration", "prompts.txt").ok().out
    assert list(project.release().targets) == ["net-mnn"]
    folder = project / "artifacts/net/release/net-mnn"
    assert (folder / "decoder/model.mnn").stat().st_size < 2 * (model.num_parameters() + 16 * WORDS)

    def run(*arguments):
        return project.run(sys.executable, folder / "run.py", "--text", *arguments)

    assert json.loads(run(as_text(prompt), "--json").ok().out) == {"text": as_text(expected[:last])}
    assert run(as_text(prompt), "--max-new-tokens", "3").ok().out == f"text: {as_text(expected[:3])}\n"
    too_long = run(as_text([5] * 48))
    assert (too_long.code, "Shorten it" in too_long.err) == (2, True)
    with project.params() as params:
        params["targets"]["net-mnn"]["backend"] = "ncnn"
    assert "fixed_cache: true" in project.cli("check").err


def test_convert_gives_ncnn_a_cache_of_one_size(project):
    save(project, model := causal("gpt2", num_hidden_layers=1))
    settings = {"join_args": {"max_new_tokens": 4}, "out": project / "release"}
    assert paritygate.convert(project / "net", project / "prompts.txt", "ncnn", **settings)
    printed = project.run(sys.executable, "release/ncnn/run.py", "--text", "w7 w8 w9", "--json").ok().out
    assert json.loads(printed) == {"text": as_text(greedy(model, [7, 8, 9], 4))}


@pytest.mark.parametrize("is_fixed", [False, True])
@pytest.mark.parametrize(
    ("family", "settings"), [("qwen2", {}), ("gpt_neox", {}), ("gemma3_text", {"sliding_window": 20})]
)
def test_other_families_write_what_their_generate_does_until_the_context_is_full(tmp_path, family, settings, is_fixed):
    arguments = generation_entry(tmp_path, causal(family, **settings), 4)["join_args"] | {"fixed_cache": is_fixed}
    assert arguments["context"] == settings.get("sliding_window", 48)
    part = Decoder(causal(family, **settings), context=arguments["context"], fixed_cache=is_fixed)
    written = generate(np.array([[7, 8, 9]]), on_arrays(part), **arguments | {"max_new_tokens": 99})
    assert written.tolist() == greedy(causal(family, **settings), [7, 8, 9], arguments["context"] - 3)


@pytest.mark.parametrize("family", ["mamba", "bloom"])
def test_a_model_with_another_cache_or_mask_is_refused(tmp_path, family):
    with pytest.raises(paritygate.UserError, match="decoder does not suit"):
        generation_entry(tmp_path, causal(family), 4)


def test_a_cache_that_changes_the_logits_is_found(tmp_path):
    arguments = generation_entry(tmp_path, causal("mpt"), 4)["join_args"]
    # Its positions are distances within the cache, which a fixed one pads.
    assert "logits differ" in difference_from_own(causal("mpt"), Generation(**arguments | {"fixed_cache": True}))


def test_a_penalty_that_the_release_ignores_is_named(tmp_path):
    (model := causal("qwen2")).generation_config.repetition_penalty = 1.1
    assert "repetition_penalty" in generation_entry(tmp_path, model, 4)["note"]


def whisper(**generation):
    torch.manual_seed(0)
    sizes = {f"{side}_{key}": 2 for side in ("encoder", "decoder") for key in ("layers", "attention_heads")}
    sizes |= {"d_model": 16, "num_mel_bins": 8, "max_source_positions": 10, "max_target_positions": 24, "init_std": 0.5}
    sizes |= {"encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    tokens = {"pad_token_id": 30, "bos_token_id": 30, "eos_token_id": 30, "decoder_start_token_id": 31}
    model = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig(vocab_size=38, **sizes, **tokens))
    model.generation_config = transformers.GenerationConfig(
        lang_to_id={"<|en|>": 32, "<|de|>": 33, "<|fr|>": 34},
        task_to_id={"translate": 35, "transcribe": 36},
        is_multilingual=True,
        no_timestamps_token_id=37,
        suppress_tokens=[1, 2, 3, *range(31, 38)],
        begin_suppress_tokens=[*range(4, 20), 30],
        max_length=24,
        **tokens | generation,
    )
    return model.eval()


@pytest.mark.parametrize("generation", [{"forced_decoder_ids": [[1, None], [2, 36]]}, {"language": "german"}])
def test_whisper_writes_what_its_generate_does(tmp_path, generation):
    arguments = generation_entry(tmp_path, whisper(**generation), 0)["join_args"]
    encoder, decoder = on_arrays(WhisperEncoder(whisper())), on_arrays(WhisperDecoder(whisper(), context=24))
    for features in torch.randn(2, 1, 8, 20):
        written = transcribe(features.numpy(), lambda one: encoder(one)[0], decoder, **arguments)
        assert written.tolist() == whisper(**generation).generate(features)[0].tolist()
