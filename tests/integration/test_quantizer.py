"""The one quantiser, on the kinds of network that the vendors' own get wrong."""

import json

import numpy as np
import pytest
import torch
from torch import nn

import paritygate
from paritygate.pipeline.backends.ncnn.formats import read_param
from paritygate.pipeline.runtime.ncnn_runner import Model as NcnnModel
from tests.project import pictures, trained

CHIPS = {"ncnn": {}, "mnn": {}, "rknn": {"platform": "rk3588"}}


def converted(model, samples, out, *backends, **settings):
    chosen = {name: {"backend": name, **CHIPS[name]} for name in backends}
    result = paritygate.convert(
        model.eval(), samples, precision="int8", out=out, targets=chosen, **{"emulate": False} | settings
    )
    assert result.passed, result
    return result.manifest.targets


def share_of_fp32(out, target):
    return sum((out / file).stat().st_size for file in target.files) / (out / "onnx/model.onnx").stat().st_size


def photos(side=32):
    return [
        torch.tensor(np.asarray(one.resize((side, side))) / 64 - 2).float().permute(2, 0, 1)[None] for one in pictures()
    ]


class Encoder(nn.Module):
    """Some of its norms' channels are 60 times as wide as the rest, as in BERT, and its words are of many sizes."""

    def __init__(self):
        super().__init__()
        self.words, self.norms = nn.Embedding(8000, 64), nn.ModuleList(nn.LayerNorm(64) for _ in range(2))
        self.qkv, self.up, self.down = nn.Linear(64, 192), nn.Linear(64, 256), nn.Linear(256, 64)
        self.words.weight.data[::50] *= 30
        for norm, after in zip(self.norms, (self.qkv, self.up), strict=True):
            norm.weight.data[:3] *= 60
            after.weight.data[:, :3] /= 60

    def forward(self, ids):
        query, key, value = self.qkv(self.norms[0](words := self.words(ids))).chunk(3, -1)
        mixed = (query @ key.transpose(1, 2) / 8).softmax(-1) @ value + words.tanh() / 4
        return self.down(nn.functional.gelu(self.up(self.norms[1](mixed)))).mean(1)


def test_a_transformer_is_small_and_right_on_all_three_and_on_arm(tmp_path):
    torch.manual_seed(0)
    model, samples = Encoder(), list(torch.randint(8000, (80, 1, 12)))
    for name, target in converted(model, samples, tmp_path, *CHIPS, emulate=True).items():
        assert target.gate.error < 0.1 and share_of_fp32(tmp_path, target) < 0.36, name
        assert ("arm64" in target.ran_on) == (name != "rknn")
    assert json.loads((tmp_path / "manifest.json").read_bytes())["targets"]["rknn"]["quantization"]["method"] == "mixed"
    assert paritygate.verify(tmp_path)
    weights_only = paritygate.convert(model, samples, "mnn", "int8-weights", tmp_path, emulate=False)
    assert share_of_fp32(tmp_path, weights_only.manifest.targets["mnn"]) < 0.3


def test_a_vision_transformers_patches_can_be_mixed_on_rknn(tmp_path):
    torch.manual_seed(0)
    patches = nn.Sequential(nn.Conv2d(3, 32, 16, 16), nn.ReLU(), nn.Conv2d(32, 32, 1))
    target = converted(patches, photos(64), tmp_path, "rknn", quantize={"method": "mixed"})["rknn"]
    assert target.gate.error < 0.05
    assert not [warning for warning in target.gate.warnings if "on the CPU" in warning]


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.own, self.across = (nn.MultiheadAttention(32, 4, batch_first=True) for _ in range(2))

    def forward(self, x, memory, mask):
        x = self.own(x, x, x, attn_mask=mask, need_weights=False)[0]
        return x + self.across(x * 4, memory, memory, need_weights=False)[0]


def test_ncnns_fused_attention_is_taken_apart(tmp_path):
    torch.manual_seed(0)
    samples = list(zip(torch.randn(64, 1, 6, 32), torch.randn(64, 1, 9, 32), torch.randn(64, 6, 6), strict=True))
    assert converted(Attending(), samples, tmp_path, "ncnn", route="torchscript")["ncnn"].gate.error < 0.05
    layers = read_param(tmp_path / "ncnn/model.param")
    assert sum(one.settings.get("18") == "2" and "attention" in one.name for one in layers) == 8


def uneven():
    """Depthwise and grouped convolutions, channels of very different ranges, and a squeeze-and-excite branch."""

    class Excited(nn.Sequential):
        def forward(self, x):
            return x * super().forward(x.mean((2, 3), keepdim=True))

    torch.manual_seed(0)
    stem, depthwise = nn.Conv2d(3, 32, 3, 2, 1), nn.Conv2d(32, 32, 3, padding=1, groups=32)
    after, sizes = nn.Conv2d(32, 32, 1), torch.logspace(-1, 1, 32)
    depthwise.weight.data *= sizes[:, None, None, None]
    depthwise.bias.data *= sizes
    after.weight.data /= sizes[:, None, None]
    excite = Excited(nn.Conv2d(32, 8, 1), nn.ReLU(), nn.Conv2d(8, 32, 1), nn.Hardsigmoid())
    tail = nn.Conv2d(32, 32, 3, padding=1, groups=4), nn.ReLU6(), nn.Conv2d(32, 16, 1), nn.Hardswish()
    return nn.Sequential(stem, nn.Hardswish(), depthwise, nn.ReLU(), after, nn.LeakyReLU(0.1), excite, *tail)


def test_every_method_of_ncnn_on_a_depthwise_network_of_any_size_and_on_arm(tmp_path):
    chosen = {method: {"quantize": {"method": method}} for method in ("max", "dynamic", "percentile", "kl")}
    chosen["dynamic"]["devices"] = ["arm64"]
    samples = photos()[::2] + photos(48)[1::2]
    result = paritygate.convert(uneven().eval(), samples, "ncnn", "int8", tmp_path, targets=chosen, emulate=False)
    assert result.passed, result
    errors = {name: target.gate.error for name, target in result.manifest.targets.items()}
    assert max(errors["max"], errors["dynamic"], errors["percentile"]) < 0.08, errors


def test_wide_convolutions_keep_off_the_winograd_kernels_which_still_overflow(tmp_path):
    torch.manual_seed(0)
    model, samples = nn.Conv2d(512, 16, 3, padding=1), list(torch.rand(16, 1, 512, 12, 12).round())
    model.weight.data = model.weight.data.sign().clamp(min=0) * 0.01
    assert converted(model, samples, tmp_path, "ncnn")["ncnn"].gate.error < 0.02
    spec, param = json.loads((tmp_path / "ncnn/model.json").read_bytes()), tmp_path / "ncnn/model.param"
    param.write_text(param.read_text().replace(" 31=64", ""))
    runner = NcnnModel(spec | {"files": [str(param), str(param.with_suffix(".bin"))]})
    (got,) = runner.run({spec["inputs"][0]["name"]: samples[0].numpy()}).values()
    expected = model(samples[0]).detach().numpy()
    assert np.linalg.norm(got - expected) > 0.1 * np.linalg.norm(expected)


def test_boxes_beside_scores_need_no_tuning_on_rknn(tmp_path):
    target = converted(trained("Detector"), photos(), tmp_path, "rknn", outputs={"y": {"kind": "detections"}})["rknn"]
    assert "cut_decoding" in target.repairs and any("the same scale" in note for note in target.gate.notes)


class Remembering(nn.LSTM):
    def forward(self, x):
        return super().forward(x)[0]


@pytest.mark.filterwarnings("ignore:Exporting a model")
def test_a_build_that_is_no_smaller_than_fp16_and_few_samples_are_warned_of(tmp_path):
    torch.manual_seed(0)
    model, samples = Remembering(128, 128, batch_first=True), list(torch.randn(12, 1, 5, 128))
    few, large = converted(model, samples, tmp_path, "ncnn")["ncnn"].gate.warnings
    assert "Only 6 samples" in few and "would do in fp16. Its weights are in LSTM (100%)" in large


def test_a_perceptron_in_mixed_int8_on_rknn(tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(48, 256), nn.ReLU(), nn.Linear(256, 64), nn.ReLU(), nn.Linear(64, 2))
    model[0].bias.data -= 1  # so that the ReLU's range is far from that of its input
    target = converted(model, list(torch.randn(200, 1, 48)), tmp_path, "rknn", quantize={"method": "mixed"})["rknn"]
    assert target.gate.error < 0.12
