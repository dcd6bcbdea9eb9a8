"""Hugging Face folders, with text, pictures and sound as the samples."""

import json
import sys

import numpy as np
import pytest
import soundfile
import torch
import transformers

import paritygate
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.frontends.checkpoints.pretrained_entry import describe_folder
from tests.project import pictures

WORDS = ["the", "cat", "sat", "on", "a", "mat", "dog", "ran", "far", "away", "and", "slept"]
SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "initializer_range": 0.3,
}
NAMES = {"id2label": {0: "no", 1: "yes", 2: "maybe"}}


def bert(project):
    torch.manual_seed(0)
    vocabulary = {word: at for at, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])}
    config = transformers.BertConfig(vocab_size=len(vocabulary), max_position_embeddings=24, **SMALL, **NAMES)
    model, tokenizer = transformers.BertForSequenceClassification(config).eval(), transformers.BertTokenizer(vocabulary)
    for one in model, tokenizer:
        one.save_pretrained(project / "net")
    lines = [" ".join(np.random.default_rng(length).choice(WORDS, length)) for length in [*range(1, 20), 40]]
    (project / "text.txt").write_text("\n".join(lines))
    return model, tokenizer


def started(project, calibration):
    assert "Next: dvc repro" in project.cli("init", "net", "--calibration", calibration).ok().out
    with project.params():
        return project


def test_a_text_model_releases_from_its_folder_with_no_edit(project):
    model, tokenizer = bert(project)
    assert "20 samples" in started(project, "text.txt").cli("check").ok().out
    manifest = project.release()
    assert manifest.class_names == {"logits": ["no", "yes", "maybe"]}
    assert manifest.targets["net-ncnn"].inputs[0].shape == [1, 24]
    assert {one.size for one in manifest.targets["net-mnn"].gate.runs[0].outputs} == {"length=24", "their own lengths"}
    expected = model(**tokenizer("The cat sat", "a dog ran far", return_tensors="pt")).logits.detach()
    for name in manifest.targets:
        program = project / f"artifacts/net/release/{name}/run.py"
        project.run(sys.executable, program, "--text", "The cat sat", "a dog ran far", "--save", "got.npz").ok()
        np.testing.assert_allclose(np.load(project / "got.npz")["logits"], expected, atol=0.02)
    project.cli("verify", "artifacts/net/release", "--current").ok()
    (project / "net/tokenizer_config.json").write_text("{}")
    assert project.cli("verify", "artifacts/net/release", "--current").code == 1


def test_a_sentence_encoder_converts_from_python_with_its_pooling(project):
    model, tokenizer = bert(project)
    model.bert.save_pretrained(project / "net")
    steps = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    (project / "net/modules.json").write_text(
        json.dumps([{"type": f"models.{kind}", "path": path} for kind, path in steps.items()])
    )
    (project / "net/1_Pooling").mkdir()
    (project / "net/1_Pooling/config.json").write_text(
        '{"pooling_mode_mean_tokens": true, "pooling_mode_cls_token": false}'
    )
    assert paritygate.convert(project / "net", project / "text.txt", "mnn", "fp32", project / "release")
    project.run(sys.executable, "release/mnn/run.py", "--text", "the dog slept", "--save", "got.npz").ok()
    mean = model.bert(**tokenizer("the dog slept", return_tensors="pt")).last_hidden_state.mean(1).detach()
    np.testing.assert_allclose(np.load(project / "got.npz")["embedding"], mean / mean.norm(), atol=1e-4)


def test_a_folders_own_code_runs_only_with_consent(project):
    bert(project)
    config = json.loads((project / "net/config.json").read_text()) | {"auto_map": {"AutoConfig": "own.Config"}}
    (project / "net/config.json").write_text(json.dumps(config))
    (project / "net/own.py").write_text(f"open({str(project / 'ran')!r}, 'w')")
    refused = project.cli("init", "net", "--calibration", "text.txt")
    assert (refused.code, "--trust-remote-code" in refused.err) == (2, True)
    model = {
        "checkpoint": "net",
        "calibration": "text.txt",
        "inputs": {"input_ids": {"shape": [1, 8], "dtype": "int64"}},
    }
    project.write_params({"models": {"net": model}, "targets": {}})
    assert "trust_remote_code: true" in project.cli("check").err
    assert not (project / "ran").exists()


def vit(project, processor):
    torch.manual_seed(0)
    config = transformers.ViTConfig(image_size=32, patch_size=8, **SMALL, **NAMES)
    for one in transformers.ViTForImageClassification(config), processor:
        one.save_pretrained(project / "net")
    (project / "photos").mkdir()
    for number, picture in enumerate(pictures()[::4]):
        picture.save(project / f"photos/{number:02}.png")


def test_an_image_model_releases_from_its_folder_with_no_edit(project):
    vit(project, transformers.ViTImageProcessor(size={"height": 32, "width": 32}))
    assert started(project, "photos").release().output_kinds["logits"].kind == "classes"


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ViT", {"size": {"height": 32, "width": 32}, "image_mean": [0.1, 0.2, 0.3]}),
        ("ConvNext", {"size": {"shortest_edge": 32}, "crop_pct": 0.8}),
        ("Bit", {"size": {"shortest_edge": 37}, "crop_size": {"height": 32, "width": 32}}),
        ("MobileViT", {"size": {"shortest_edge": 36}, "crop_size": {"height": 32, "width": 32}}),
    ],
)
def test_the_recipe_gives_what_the_folders_processor_gives(project, kind, settings):
    vit(project, processor := getattr(transformers, f"{kind}ImageProcessor")(**settings))
    model = {
        "checkpoint": "net",
        "calibration": "photos",
        "inputs": describe_folder(project / "net", None, False)["inputs"],
    }
    project.write_params({"models": {"net": model}, "targets": {}})
    project.stage("plan")
    project.stage("calibrate", "net")
    got = Samples(project / "artifacts/net/calibrate/output").tensors(1)["pixel_values"]
    expected = processor(pictures()[4], return_tensors="np")["pixel_values"]
    assert np.abs(got - expected).mean() < 0.06 * expected.std()


def test_a_speech_model_takes_recordings_of_their_own_lengths(project):
    torch.manual_seed(0)
    convolutions = {
        "conv_dim": [8, 8],
        "conv_stride": [20, 8],
        "conv_kernel": [20, 8],
        "num_conv_pos_embedding_groups": 2,
    }
    config = transformers.Wav2Vec2Config(vocab_size=6, num_conv_pos_embeddings=4, **convolutions, **SMALL)
    for one in transformers.Wav2Vec2ForCTC(config), transformers.Wav2Vec2FeatureExtractor():
        one.save_pretrained(project / "net")
    (project / "speech").mkdir()
    for number in range(8):
        soundfile.write(
            project / f"speech/{number}.flac", np.random.default_rng(number).normal(0, 0.1, 3000 + 500 * number), 8000
        )
    manifest = started(project, "speech").release()
    assert manifest.targets["net-ncnn"].inputs[0].shape == [1, 16000]
    assert manifest.targets["net-mnn"].gate.metrics[-1].size == "their own lengths"
