"""Half-precision and quantised models, released and compared with the original in its own library."""

import copy
import types

import pytest
import torch
from onnxruntime import quantization as ort
from torch import nn
from torch.ao import quantization as ao

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.model.checkpoints.inspect_worker import Worker
from paritygate.pipeline.model.checkpoints.weights import load_weights
from tests.sources import Function, assert_right, convert, drawn, in_onnx_runtime

pytestmark = pytest.mark.filterwarnings("ignore")
SAMPLES, UNSEEN = drawn(32, 1, 3, 8, 8), drawn(3, 1, 3, 8, 8)


def network():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 16, 3, 1, 1), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 8, 3, 1, 1)
    return nn.Sequential(ao.QuantStub(), *layers, ao.DeQuantStub()).eval()


def as_onnx(model, path, dtype=torch.float32):
    torch.onnx.export(model.to(dtype), (SAMPLES[0][0].to(dtype),), path, input_names=["x"], dynamo=False)
    return path


def quantized_file(folder, **settings):
    feeds = ({"x": one.numpy()} for (one,) in SAMPLES)
    reader = types.SimpleNamespace(get_next=lambda: next(feeds, None))
    ort.quantize_static(as_onnx(network(), folder / "float.onnx"), folder / "int8.onnx", reader, **settings)
    return folder / "int8.onnx"


def trained(config=None, steps=8):
    model = ao.fuse_modules_qat(network().train(), [["1", "2", "3"]])
    model.qconfig = config or ao.get_default_qat_qconfig("x86")
    model = ao.prepare_qat(model)
    for _ in range(steps):
        model(torch.randn(16, 3, 8, 8))
    return model.eval()


def test_casts_and_autocast_are_widened(tmp_path):
    def forward(net, x):
        with torch.autocast("cpu"):
            return net.layers(x.bfloat16()).half()

    model = Function(forward, layers=network())
    result = convert(model, [(one.half(),) for (one,) in SAMPLES], "mnn", tmp_path)
    assert_right(result, model, UNSEEN, tmp_path, 0.02)
    assert f"line {forward.__code__.co_firstlineno + 1})" in result.warnings[0]


def test_an_fp16_onnx_file_is_widened(tmp_path):
    path = as_onnx(network(), tmp_path / "half.onnx", torch.float16)
    assert Worker().describe(path)["inputs"] == {"x": ([1, 3, 8, 8], "float32")}
    original = in_onnx_runtime(path)
    assert_right(convert(path, SAMPLES, "ncnn", tmp_path), lambda x: original(x.half()), UNSEEN, tmp_path, 0.002)


def test_a_qdq_file_keeps_its_ranges_where_the_samples_do_not_fill_them(tmp_path):
    path = quantized_file(tmp_path, per_channel=True)
    faint = [(one / 2,) for (one,) in SAMPLES]
    result = convert(path, faint, "ncnn", tmp_path, "int8", quantize={"method": "max"})
    assert_right(result, in_onnx_runtime(path), UNSEEN, tmp_path, 0.04)


def test_a_module_from_quantisation_aware_training_is_released_and_not_changed(tmp_path):
    model = trained()
    result = convert(model, SAMPLES, "mnn", tmp_path, "int8")
    assert model[0].activation_post_process.observer_enabled and "128 levels" in result.warnings[0]
    assert_right(result, model.apply(ao.disable_observer), UNSEEN, tmp_path, 0.05)


def test_its_state_dict_fits_a_module_that_has_seen_no_data(tmp_path):
    model, fresh = trained(), trained(steps=0)
    with pytest.raises(UserError, match="has no range yet"):
        convert(fresh, SAMPLES, "mnn", tmp_path)
    load_weights(fresh, model.state_dict(), tmp_path, None)
    assert torch.equal(fresh(*UNSEEN[0]), model(*UNSEEN[0]))


def test_four_bit_activations_are_refused(tmp_path):
    config = ao.QConfig(ao.FakeQuantize.with_args(quant_min=0, quant_max=15), ao.default_weight_fake_quant)
    with pytest.raises(UserError, match="16 levels, is too far from the original"):
        convert(trained(config), SAMPLES, "mnn", tmp_path)


def test_integer_models_are_refused_with_what_to_give(tmp_path):
    with pytest.raises(UserError, match=r"QLinearConv.*Give the float model"):
        convert(quantized_file(tmp_path, quant_format=ort.QuantFormat.QOperator), SAMPLES, "mnn", tmp_path)
    with pytest.raises(UserError, match="as it was before `convert`"):
        convert(ao.convert(copy.deepcopy(trained())), SAMPLES, "mnn", tmp_path)
