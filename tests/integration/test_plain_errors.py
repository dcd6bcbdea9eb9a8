"""Odd input and odd machines get a result, or a message with the cause. `Project.run` fails on any traceback."""

import json
import os
import sys

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.model.exporters.flat import Flat
from paritygate.pipeline.runtime.images import fit_pixels
from tests.project import image_input, pictures, trained

ASCII = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


def calibrate(project):
    project.stage("plan")
    project.stage("calibrate", "net")


@pytest.fixture
def outputs(project):
    logits = np.random.default_rng(0).normal(size=(8, 10))
    np.savez(project / "right.npz", 图=logits)
    np.savez(project / "wrong.npz", 图=-logits)
    return project


@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("shape", [(60000, 1, 3), (1, 60000, 3)])
def test_the_middle_of_a_very_long_image_is_cropped(shape, antialias):
    pixels = np.zeros(60000 * 3, np.uint8)
    pixels[29990 * 3 : 30010 * 3] = 200
    resize = {"mode": "center_crop", "crop_fraction": 0.875, "interpolation": "bilinear", "antialias": antialias}
    assert np.array_equal(fit_pixels(pixels.reshape(shape), 224, 224, resize), np.full((224, 224, 3), 200))


@pytest.mark.parametrize(
    ("suffix", "channels", "dtype", "top", "message"),
    [
        ("png", 1, np.uint16, 4095, "stored in 16 bits, and no such image decodes to more than 15"),
        ("png", 3, np.uint16, 4095, "stored in 16 bits"),
        ("tif", 1, np.float32, 1, "stored in floats"),
        ("tif", 1, np.float32, 4095, "floats are read as 0 to 255"),
        ("png", 3, np.uint16, 65535, None),
        ("tif", 1, np.float32, 255, None),
    ],
)
def test_deep_images_that_would_decode_dark_are_named(project, suffix, channels, dtype, top, message):
    project.create("Classifier", {}, calibration="deep")
    (project / "deep").mkdir()
    for number, picture in enumerate(pictures()[:6]):
        pixels = np.asarray(picture)[..., :channels] / 255 * top * (1 if number else 0.01)  # one is dark anyway
        cv2.imwrite(str(project / f"deep/{number}.{suffix}"), pixels.astype(dtype))
    if message:
        with pytest.raises(UserError, match=message):
            calibrate(project)
    else:
        calibrate(project)
        assert "deep/5" in (project / "artifacts/net/calibrate/output/index.json").read_text()


def test_a_name_that_is_not_utf8(outputs):
    outputs.create("Classifier", {})
    Image.new("RGB", (8, 8)).save(outputs / os.fsdecode(b"photos/caf\xe9.png"))
    for result in outputs.cli("check"), outputs.repro():
        assert result.code and r"caf\xe9.png is not UTF-8 text. Rename it" in result.err
    (outputs / "wrong.npz").rename(outputs / (name := os.fsdecode(b"caf\xe9.npz")))
    assert outputs.cli("compare", "right.npz", name, "--precision", "fp16", "--json").code == 1


def test_an_ascii_terminal(outputs):
    assert "worst cosine" in outputs.cli("compare", "right.npz", "right.npz", "--precision", "fp16", env=ASCII).ok().out
    result = outputs.cli("compare", "right.npz", "wrong.npz", "--precision", "fp16", "--json", env=ASCII)
    assert result.code == 1 and json.loads(result.out)["runs"][0]["outputs"][0]["name"] == "图"


def test_compare_needs_nothing_that_windows_lacks(outputs):
    program = "import sys; sys.modules.update(fcntl=None, resource=None); from paritygate.cli.app import main; main()"
    result = outputs.run(sys.executable, "-c", program, "compare", "right.npz", "wrong.npz", "--precision", "fp16")
    assert result.code == 1 and "[output_scale]" in result.out


@pytest.mark.parametrize("value", ["auto", "0", "-2"])
def test_a_thread_count_that_is_no_number(project, value):
    result = project.create("Classifier", {}).run("paritygate-stage", "plan", env={"PARITYGATE_THREADS": value})
    assert result.code == 2 and f"PARITYGATE_THREADS is '{value}'. Set it to a number" in result.err


@pytest.mark.parametrize("std", [0, [0.2, 0, 0.2]])
def test_a_std_of_zero(project, std):
    with pytest.raises(UserError, match=r"preprocess\.std.*: 0 is not valid: it should be greater than 0"):
        calibrate(project.create("Classifier", {}, inputs=image_input(std=std)))


def test_a_date_in_build_args(project):
    project.create("Classifier", {}, build_args={"classes": 10})
    params = project / "params.yaml"
    params.write_text(params.read_text().replace("classes: 10", "trained: 2026-01-31"))
    for command in "check", "build":
        result = project.cli(command)
        assert result.code == 2 and "build_args.trained: YAML reads this as a date" in result.err


def test_counters_of_a_batch_norm_that_is_now_frozen(project):
    project.create("Classifier", {})
    counters = {"neck.frozen.num_batches_tracked": torch.tensor(5)}
    torch.save(trained("Classifier").state_dict() | counters, project / "net.pt")
    assert project.export().verdict("export").passed


@pytest.mark.parametrize("lookup", ["os.environ['MODEL_HOME']", "os.path.join(os.getenv('MODEL_HOME'), 'x')"])
def test_code_that_needs_a_shell_variable_is_told_of_env(project, monkeypatch, lookup):
    monkeypatch.setenv("MODEL_HOME", "here")
    project.create("Classifier", {}, inputs={"image": {"shape": [1, 3], "preprocess": "reading.py:read"}})
    (project / "reading.py").write_text(f"import os\nHOME = {lookup}\ndef read(path): return [1.0, 2, 3]")
    with pytest.raises(UserError, match=r"looked for MODEL_HOME.*env: \{MODEL_HOME: VALUE\}"):
        calibrate(project)
    with project.params() as params:
        params["models"]["net"]["env"] = {"MODEL_HOME": "here"}
    calibrate(project)


class Keyed(torch.nn.Module):
    def forward(self, left, right):
        return {"boxes": left, "scores": right}


def test_names_are_never_crossed():
    one, two = torch.ones(1), torch.zeros(1)
    assert Flat(Keyed(), ["a", "right"], ["bbox", "scores"]).named(one, two) == {"bbox": one, "scores": two}
    assert Flat(Keyed(), ["right", "left"], ["scores", "boxes"]).named(two, one) == {"boxes": one, "scores": two}
    with pytest.raises(UserError, match="`scores` would stand for `boxes`"):
        Flat(Keyed(), ["left", "right"], ["scores", "bbox"]).named(one, two)
    with pytest.raises(UserError, match="`right` would stand for `left`"):
        Flat(Keyed(), ["right", "lft"], [])
