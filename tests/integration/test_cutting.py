"""A model whose tail no runtime takes: the refusal, the cut that it suggests, and the release with its tail."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torchvision.ops import nms

import paritygate

PICTURES = list(torch.randn(40, 1, 3, 16, 16, generator=torch.Generator().manual_seed(0)))


class Detector(nn.Module):
    """Sixteen boxes, of which NMS keeps a varying number."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.head = nn.Conv2d(3, 5, 4, 4)
        self.eval().requires_grad_(False)

    def forward(self, x):
        rows = self.head(x).flatten(2)[0].T.sigmoid()
        boxes = torch.cat([rows[:, :2] * 40, rows[:, :2] * 40 + rows[:, 2:4] * 10 + 2], 1)
        return torch.cat([boxes, rows[:, 4:]], 1)[nms(boxes, rows[:, 4], 0.3)]


@pytest.fixture(scope="module")
def refusal(tmp_path_factory):
    with pytest.raises(paritygate.ToolError) as refused:
        paritygate.convert(Detector(), PICTURES[:12], "ncnn", "fp32", tmp_path_factory.mktemp("refused"))
    return str(refused.value)


def suggested(refusal):
    return json.loads(re.search(r"\n +cut: (.*)", refusal)[1])


def run_bundle(bundle, picture):
    np.save(bundle.parent.parent / "x.npy", picture)
    command = [sys.executable, "-B", "run.py", "../../x.npy", "--save", "../../y.npz"]
    subprocess.run(command, cwd=bundle, check=True, capture_output=True)
    return np.load(bundle.parent.parent / "y.npz")["output"]


pytestmark = pytest.mark.xdist_group("cutting")


def test_the_refusal_names_the_operator_and_its_line(refusal):
    assert re.search(r"It stops at NonMaxSuppression \(node .*(ops/boxes|test_cutting)\.py, line \d+\)", refusal), (
        refusal
    )


def test_the_suggested_cut_is_released_and_run_py_computes_the_tail(refusal, tmp_path):
    model, release = Detector(), tmp_path / "release"
    result = paritygate.convert(model, PICTURES[:12], "ncnn", "fp32", release, cut=suggested(refusal))
    assert result.passed, result
    assert "NonMaxSuppression" in (release / "ncnn/README.md").read_text()
    for picture in PICTURES[-3:]:
        np.testing.assert_allclose(run_bundle(release / "ncnn", picture), model(picture), atol=1e-3)
    assert paritygate.verify(release).passed


@pytest.mark.parametrize(
    "target", [{"backend": "mnn", "devices": ["arm64"]}, {"backend": "rknn", "platform": "rk3588"}]
)
def test_an_onnx_file_is_cut_in_fp16(target, tmp_path):
    names = {"input_names": ["x"], "output_names": ["output"], "dynamic_axes": {"output": [0]}}
    torch.onnx.export(Detector(), (PICTURES[0],), tmp_path / "net.onnx", dynamo=False, opset_version=17, **names)
    result = paritygate.convert(
        tmp_path / "net.onnx", PICTURES[:12], out=tmp_path / "release", cut=["/head/Conv_output_0"], **target
    )
    assert result.passed, result
    assert [port.shape for port in result.manifest.targets[target["backend"]].outputs] == [[1, 5, 4, 4]]


def test_a_misspelt_tensor_is_refused_with_the_nearest_name(tmp_path):
    with pytest.raises(paritygate.UserError, match=r"targets.mnn.cut.*Did you mean `/head/Conv_output_0`"):
        paritygate.convert(Detector(), PICTURES[:12], "mnn", "fp32", tmp_path, cut=["/head/Conv_output"])


def test_a_long_top_k_converts_and_the_faster_cut_is_suggested(tmp_path):
    class Best(nn.Sequential):
        def forward(self, x):
            return super().forward(x).flatten(1).topk(100).values

    torch.manual_seed(0)
    result = paritygate.convert(Best(nn.Conv2d(3, 20, 1)).eval(), PICTURES[:4], "ncnn", "fp32", tmp_path)
    assert result.passed, result
    assert any('add `cut: ["/Flatten_output_0"]`' in warning for warning in result.warnings), result
