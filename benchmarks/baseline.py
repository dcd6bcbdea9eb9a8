"""The plain script that the pipeline is measured against: the example's conversions, and one cosine check each.

python baseline.py RKNN_PYTHON     in a folder with examples/resnet18.pt and examples/photos
"""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def check(name, got):
    expected, got = np.load("reference.npy"), np.reshape(got, (32, -1))
    cosine = ((expected * got).sum(1) / np.linalg.norm(expected, axis=1) / np.linalg.norm(got, axis=1)).min()
    print(name, cosine)
    assert cosine > 0.999


def with_rknn():
    from rknn.api import RKNN

    toolkit = RKNN()
    toolkit.config(target_platform="rk3588")
    toolkit.load_onnx("simple.onnx")
    toolkit.build(do_quantization=False)
    toolkit.export_rknn("model.rknn")
    toolkit.init_runtime()
    check("rknn", [toolkit.inference([one], data_format="nchw")[0] for one in np.load("images.npy")])


def main(rknn_python):
    import _tools
    import MNN
    import ncnn
    import onnx
    import onnxruntime
    import onnxsim
    import timm
    import torch
    from PIL import Image

    photos = sorted(Path("examples/photos").glob("*.jpg"))
    pixels = np.stack([Image.open(photo).convert("RGB").resize((224, 224), Image.BILINEAR) for photo in photos])
    images = np.ascontiguousarray(((pixels / np.float32(255) - MEAN) / STD).transpose(0, 3, 1, 2)[:, None])
    np.save("images.npy", images)
    model = timm.create_model("resnet18").eval()
    model.load_state_dict(torch.load("examples/resnet18.pt"))
    with torch.no_grad():
        np.save("reference.npy", np.concatenate([model(torch.tensor(one)).numpy() for one in images]))
    torch.onnx.export(
        model,
        torch.tensor(images[0]),
        "model.onnx",
        dynamo=False,
        opset_version=17,
        input_names=["x"],
        output_names=["y"],
    )
    onnx.save(onnxsim.simplify(onnx.load("model.onnx"))[0], "simple.onnx")
    for file in "model.onnx", "simple.onnx":
        session = onnxruntime.InferenceSession(file)
        check(file, [session.run(None, {"x": one})[0] for one in images])

    subprocess.run([Path(find_spec("pnnx").origin).with_name("pnnx"), "simple.onnx"], check=True)
    net, outputs = ncnn.Net(), []
    net.load_param("simple.ncnn.param")
    net.load_model("simple.ncnn.bin")
    for one in images:
        extractor = net.create_extractor()
        extractor.input("in0", ncnn.Mat(one[0]).clone())
        outputs.append(np.array(extractor.extract("out0")[1]))
    check("ncnn", outputs)

    _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", "simple.onnx", "--MNNModel", "model.mnn", "--fp16"])
    module = MNN.nn.load_module_from_file("model.mnn", ["x"], ["y"])
    check(
        "mnn", [np.array(module.forward([MNN.expr.const(one, one.shape, MNN.expr.NCHW)])[0].read()) for one in images]
    )

    subprocess.run([rknn_python, __file__], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else with_rknn()
