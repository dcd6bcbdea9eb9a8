"""Hugging Face folders, with text, pictures and sound as the samples."""

import json
import sys
from functools import partial

import numpy as np
import pytest
import soundfile
import timm
import torch
import transformers
from PIL import Image
from ruamel.yaml import YAML
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules as st

import paritygate
from paritygate.pipeline.data.features import feature_recipe, not_shipped, require_same_features, trial_audio
from paritygate.pipeline.data.ports import input_port
from paritygate.pipeline.model.checkpoints.image_processor import ImageProcessor
from paritygate.pipeline.model.checkpoints.pretrained import load_pretrained
from paritygate.pipeline.runtime.images import fit_pixels
from paritygate.pipeline.runtime.tensors import to_tensor
from paritygate.schemas.params import Input
from paritygate.schemas.ports import Port
from tests.project import pictures
from tests.released import agreement_between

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
    answers = agreement_between(project / "artifacts/net/release", "net-ncnn", "net-mnn", project / "text.txt")
    assert (answers[0].agreement, answers[0].inputs) == (1, "20 samples")
    project.cli("verify", "artifacts/net/release", "--current").ok()
    (project / "net/tokenizer_config.json").write_text("{}")
    assert project.cli("verify", "artifacts/net/release", "--current").code == 1


def sentence_folder(project, *modules, pooling=None, transformer=None, **settings):
    """Saved by sentence-transformers, around a BERT that knows only lower case, and does not lower it."""
    model, tokenizer = bert(project)
    model.bert.save_pretrained(project / "net")
    transformers.BertTokenizer(tokenizer.get_vocab(), do_lower_case=False).save_pretrained(project / "net")
    steps = [st.Transformer(str(project / "net")), st.Pooling(16, **pooling or {}), *modules]
    SentenceTransformer(modules=steps, **settings).save(str(folder := project / "encoder"), create_model_card=False)
    edit(folder / "sentence_bert_config.json", transformer or {})
    return folder


def edit(path, changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


PROMPT = {"prompts": {"query": "The dog ", "other": "a "}, "default_prompt_name": "query"}


def test_a_sentence_encoders_release_gives_what_its_library_gives(project):
    folder = sentence_folder(
        project,
        st.Dense(32, 12, use_residual=True),
        st.Normalize(),
        pooling={"pooling_mode": ["lasttoken", "mean"], "include_prompt": False},
        transformer={"do_lower_case": True, "max_seq_length": 16},
        truncate_dim=8,
        **PROMPT,
    )
    edit(folder / "config.json", {"architectures": ["BertForMaskedLM"]})  # as all-mpnet-base-v2 names a head it lacks
    targets = {name: {"backend": name} for name in ("mnn", "ncnn")}
    assert paritygate.convert(folder, project / "text.txt", "mnn", "fp32", project / "release", targets=targets)
    library = SentenceTransformer(str(folder))
    for name, text in ("mnn", "The CAT slept"), ("ncnn", "The CAT slept"), ("mnn", "a cat ran " * 9):
        project.run(sys.executable, f"release/{name}/run.py", "--text", text, "--save", "got.npz").ok()
        np.testing.assert_allclose(np.load(project / "got.npz")["embedding"], library.encode([text]), atol=1e-3)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("include_prompt", [True, False])
def test_every_pooling_and_layer_computes_what_the_library_does(project, side, include_prompt):
    pooling = {"pooling_mode": st.Pooling.POOLING_MODES, "include_prompt": include_prompt}
    layers = st.Normalize(), st.Dense(96, 96, use_residual=True), st.Dropout(), st.LayerNorm(96), st.Dense(96, 7)
    folder = sentence_folder(project, *layers, pooling=pooling, **PROMPT)
    edit(folder / "tokenizer_config.json", {"padding_side": side})
    library, texts = SentenceTransformer(str(folder)), ["the cat sat on a mat", "a dog"]
    tokens = library.tokenizer([f"The dog {text}" for text in texts], padding=True, return_tensors="pt")
    got = load_pretrained(folder, False).eval()(**tokens)["embedding"].detach()
    np.testing.assert_allclose(got, library.encode(texts), atol=1e-5)


@pytest.mark.parametrize(
    ("file", "changes", "said"),
    [
        ("sentence_bert_config.json", {"processing_kwargs": {"text": {"max_length": 4}}}, "`processing_kwargs`"),
        ("2_Dense/config.json", {"module_input_name": "token_embeddings"}, "`module_input_name`"),
        ("2_Dense/config.json", {"activation_function": "mine.Tanh"}, "`activation_function`"),
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "`pooling_mode`"),
    ],
)
def test_a_key_that_would_be_ignored_is_refused_by_name(project, file, changes, said):
    edit((folder := sentence_folder(project, st.Dense(16, 4))) / file, changes)
    with pytest.raises(paritygate.UserError, match=said):
        load_pretrained(folder, False)


def test_a_module_from_elsewhere_is_refused_by_name(project):
    listing = sentence_folder(project) / "modules.json"
    listing.write_text(json.dumps([json.loads(listing.read_text())[0], {"type": "mine.Pooling", "path": "1_Pooling"}]))
    with pytest.raises(paritygate.UserError, match=r"has the module mine\.Pooling"):
        load_pretrained(listing.parent, False)


def test_init_leaves_unclear_columns_to_fill_in(project):
    bert(project)
    rows = [
        f"{line},{'yes' if at % 2 else 'no'}" for at, line in enumerate((project / "text.txt").read_text().split("\n"))
    ]
    (project / "text.csv").write_text("\n".join(["tweet,sentiment", *rows]))
    assert "FILL_IN" in project.cli("init", "net", "--calibration", "text.csv").ok().out
    (project / "params.yaml").write_text((project / "params.yaml").read_text().replace("FILL_IN", "[tweet]"))
    assert "20 samples" in project.cli("check").ok().out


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


def square(side):
    return {"height": side, "width": side}


def noise(seed):
    random = np.random.default_rng(seed)
    return random.integers(0, 256, (*random.integers(30, 150, 2), 3), np.uint8)


def by_the_recipe(settings, pixels):
    port = input_port("image", Input(**settings)).model_dump()
    return to_tensor(fit_pixels(pixels, *settings["shape"][:1:-1], port["pixels"]["resize"])[None], port)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ViT", {"size": {"height": 32, "width": 48}, "image_mean": [0.1, 0.2, 0.3]}),
        ("ViT", {"size": square(32), "do_rescale": False, "do_normalize": False}),
        ("ConvNext", {"size": {"shortest_edge": 32}, "crop_pct": 0.875}),
        ("Bit", {"size": {"shortest_edge": 37}, "crop_size": square(32)}),
        ("CLIP", {"size": {"shortest_edge": 32}, "crop_size": square(32)}),
        ("MobileNetV2", {"size": {"shortest_edge": 39}, "crop_size": square(32)}),
        ("MobileViT", {"size": {"shortest_edge": 36}, "crop_size": square(32)}),
        ("EfficientNet", {"size": square(32), "include_top": True, "resample": 0}),
        ("EfficientNet", {"size": square(32), "rescale_offset": True, "rescale_factor": 1 / 127.5}),
        ("DeiT", {"size": square(39), "crop_size": square(32)}),
        ("Levit", {"size": {"shortest_edge": 32}, "crop_size": square(32)}),
        ("PoolFormer", {"size": {"shortest_edge": 32}, "crop_size": square(32)}),
        ("Beit", {"size": square(36), "crop_size": square(32), "do_center_crop": True}),
        ("Segformer", {"size": square(32)}),
    ],
)
def test_the_recipe_gives_what_the_folders_processor_gives(tmp_path, kind, settings):
    (processor := getattr(transformers, f"{kind}ImageProcessorPil")(**settings)).save_pretrained(tmp_path)
    found = ImageProcessor(tmp_path, False).settings
    for pixels in map(noise, range(12)):
        expected = processor(Image.fromarray(pixels), return_tensors="np")["pixel_values"]
        np.testing.assert_allclose(by_the_recipe(found, pixels), expected, atol=1e-4 * expected.std())


@pytest.mark.parametrize("mode", ["center", "squash"])
def test_the_recipe_gives_what_timm_gives(tmp_path, mode):
    own = {"input_size": [3, 32, 32], "crop_pct": 0.82, "crop_mode": mode, "interpolation": "bicubic"}
    own |= {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.4]}
    (tmp_path / "config.json").write_text(
        json.dumps({"architecture": "resnet18", "num_classes": 2, "pretrained_cfg": own})
    )
    found, transform = ImageProcessor(tmp_path, False).settings, timm.data.create_transform(**own)
    for pixels in map(noise, range(12)):
        np.testing.assert_allclose(by_the_recipe(found, pixels)[0], transform(Image.fromarray(pixels)), atol=1e-4)


def held(folder, **settings):
    ImageProcessor(folder, False).require_same(input_port("image", Input(**settings)), settings["shape"], "image")


def test_a_detector_may_have_any_size_but_not_other_constants(tmp_path):
    transformers.DetrImageProcessorPil(size={"shortest_edge": 48, "longest_edge": 80}).save_pretrained(tmp_path)
    found = ImageProcessor(tmp_path, False).settings
    assert found["shape"] == [1, 3, 48, 48] and found["preprocess"]["mean"] == [0.485, 0.456, 0.406]
    held(tmp_path, shape=[1, 3, 32, 64], preprocess=found["preprocess"] | {"resize": "letterbox"})
    with pytest.raises(paritygate.UserError, match="These settings agree"):
        held(tmp_path, shape=found["shape"], preprocess=found["preprocess"] | {"color": "bgr"})


def test_a_processor_that_no_recipe_matches_is_refused_with_a_way_out(tmp_path):
    transformers.BitImageProcessorPil(size={"shortest_edge": 24}, crop_size=square(32)).save_pretrained(tmp_path)
    with pytest.raises(paritygate.UserError, match=r"No recipe does .*path.py:function"):
        held(tmp_path, **ImageProcessor(tmp_path, False).settings)


def test_a_recipe_that_differs_from_the_processor_is_refused_until_corrected_or_waived(project):
    vit(project, processor := transformers.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.875))
    (project / "net/preprocessor_config.json").unlink()
    (project / "net/processor_config.json").write_text(f'{{"image_processor": {processor.to_json_string()}}}')
    recipe = {"resize": "center_crop", "crop_fraction": 0.875, "interpolation": "bicubic", "mean": 0.5, "std": 0.5}
    inputs = {"pixel_values": {"shape": [1, 3, 32, 32], "preprocess": recipe}}
    convert = partial(paritygate.convert, project / "net", project / "photos", "mnn", "fp32", project / "release")
    with pytest.raises(paritygate.UserError, match="center_floor") as refusal:
        convert(inputs=inputs)
    held(project / "net", **YAML(typ="safe").load("\n".join(str(refusal.value).splitlines()[1:3])))
    assert not (project / "release/mnn").exists()
    assert convert(inputs=inputs, check_processor=False)


def test_a_speech_model_takes_recordings_of_their_own_lengths(project):
    torch.manual_seed(0)
    convolutions = {
        "conv_dim": [8, 8],
        "conv_stride": [20, 8],
        "conv_kernel": [20, 8],
        "num_conv_pos_embedding_groups": 2,
    }
    config = transformers.Wav2Vec2Config(vocab_size=7, num_conv_pos_embeddings=4, **convolutions, **SMALL)
    (project / "vocab.json").write_text(json.dumps({"a": 0, "|": 1, "n": 2, "'": 3, "[UNK]": 4, "[PAD]": 5}))
    tokenizer = transformers.Wav2Vec2CTCTokenizer(project / "vocab.json", unk_token="[UNK]", pad_token="[PAD]")
    model, extract = transformers.Wav2Vec2ForCTC(config).eval(), transformers.Wav2Vec2FeatureExtractor()
    for one in model, extract, tokenizer:
        one.save_pretrained(project / "net")
    (project / "speech").mkdir()
    for number in range(8):
        soundfile.write(
            project / f"speech/{number}.flac", np.random.default_rng(number).normal(0, 0.1, 3000 + 500 * number), 8000
        )
    manifest = started(project, "speech").release()
    assert manifest.targets["net-ncnn"].inputs[0].shape == [1, 16000]
    assert manifest.targets["net-mnn"].runtime.options["precision"] == "high"
    assert manifest.targets["net-mnn"].gate.metrics[-1].size == "their own lengths"
    assert manifest.output_kinds["logits"].blank == 5
    assert manifest.class_names == {"logits": ["a", " ", "n", "'", "", "", ""]}
    soundfile.write(project / "new.wav", audio := np.random.default_rng(9).normal(0.1, 0.03, 7000), 16000, "FLOAT")
    for name, padding in ("net-mnn", {}), ("net-ncnn", {"padding": "max_length", "max_length": 16000}):
        values = extract(audio, return_attention_mask=True, return_tensors="pt", **padding).input_values
        project.run(sys.executable, f"artifacts/net/release/{name}/run.py", "new.wav", "--save", "got.npz").ok()
        np.testing.assert_allclose(np.load(project / "got.npz")["logits"], model(values).logits.detach(), atol=0.05)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Whisper", {}),
        ("Whisper", {"feature_size": 128, "chunk_length": 1, "n_fft": 511, "hop_length": 130, "sampling_rate": 22050}),
        ("Wav2Vec2", {"do_normalize": False}),
    ],
)
def test_the_features_that_ship_are_the_extractors(tmp_path, kind, settings):
    (extract := getattr(transformers, f"{kind}FeatureExtractor")(**settings)).save_pretrained(tmp_path)
    rate, recipe = feature_recipe(tmp_path)
    port = Port(name="x", runtime_name="x", shape=[1], dtype="float32", sample_rate=rate, features=recipe)
    for audio in np.zeros(500, np.float32), np.sin(np.arange(9000, dtype=np.float32)), trial_audio(rate):
        own = extract(audio, sampling_rate=rate, return_tensors="np")[extract.model_input_names[0]]
        require_same_features(own, audio, port, "x", "audio")
    with pytest.raises(paritygate.UserError, match="gives other values"):
        require_same_features(own, audio * 1.05, port, "x", "audio")


@pytest.mark.parametrize(("kind", "settings"), [("Whisper", {"dither": 0.1}), ("SeamlessM4T", {})])
def test_another_extractor_is_said_not_to_ship(tmp_path, kind, settings):
    getattr(transformers, f"{kind}FeatureExtractor")(**settings).save_pretrained(tmp_path)
    assert f"{kind}FeatureExtractor does not ship" in not_shipped(tmp_path)
