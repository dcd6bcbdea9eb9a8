"""The application's constants, its resize, and two preprocessors against each other."""

import json

import numpy as np
import pytest

from paritygate.pipeline._support.errors import GateError
from tests.project import MEAN, STD, image_input, targets


def failing(project, target):
    with pytest.raises(GateError):
        project.target(target)
    return project.verdict(target)


def test_the_reidentification_case_and_the_constants_that_mend_it(project):
    wrong = {"image": {"mean": MEAN, "norm": STD}}
    project.create("Reid", targets("ncnn", "rknn", app=wrong), outputs={"person": {"kind": "embedding"}}).export()
    for name in "ncnn", "rknn":
        cause = failing(project, name).causes[0]
        assert cause.kind == "normalization" and "0-1 scale" in cause.message
        assert cause.fix.startswith("mean [123.675, 116.28, 103.53], norm [0.017125, 0.017507, 0.017429]. With these")

    right = {"mean": [123.675, 116.28, 103.53], "norm": [0.017125, 0.017507, 0.017429]}
    with project.params() as params:
        params["targets"] = targets("ncnn", app={"image": right}) | targets(
            "mnn", app={"image": right | {"color": "bgr"}}
        )
    project.stage("plan")
    assert project.target("ncnn").passed
    assert failing(project, "mnn").causes[0].kind == "channel_order"


def test_resizing_is_reported_and_blocks_only_with_a_limit(built):
    for name in "ncnn", "mnn", "rknn":
        decoder, resize = built.verdict(name).resize_effects
        assert decoder.pixel_difference == 0 and 0.5 < resize.pixel_difference < 20 and resize.error > 0.01
    with built.params() as params:
        params["targets"]["ncnn"]["gate"] = {"max_resize_error": 0.001}
    built.stage("plan")
    assert [cause.kind for cause in failing(built, "ncnn").causes] == ["resize"]


def test_a_grey_model(project):
    inputs = image_input((1, 1, 32, 32), mean=0.5, std=0.25)
    assert project.create("Grey", targets("ncnn", "mnn", "rknn"), inputs).release().targets["mnn"].gate.resize_effects


def compared(project, first, second):
    result = project.cli("preprocessors", "net", first, second, "--json")
    return result.code, {one["step"]: one for one in json.loads(result.out)["differences"]}


def test_a_gpu_pipeline_against_opencv(built):
    """CV-CUDA's tensors had the channels reversed, and pixels a level or two apart."""
    import cv2

    random = np.random.default_rng(0)
    (built / "dump").mkdir()
    for photo in (built / "photos").iterdir():
        pixels = cv2.resize(cv2.imread(photo), (32, 32)) + random.integers(-2, 3, (32, 32, 3))
        np.save(built / f"dump/{photo.stem}.npy", ((pixels / 255 - MEAN) / STD).transpose(2, 0, 1).astype("f"))
    code, steps = compared(built, "opencv", "dump")
    assert (code, list(steps)) == (1, ["channel_order", "decoder", "all"])
    assert steps["decoder"]["largest_pixel_difference"] == pytest.approx(2, abs=0.01)
    assert steps["channel_order"]["error"] > 5 * steps["decoder"]["error"] > 0


def test_libraries_and_a_function(built):
    code, steps = compared(built, "torchvision", "ncnn")
    assert (code, list(steps)) == (0, ["resize", "all"])
    (built / "own.py").write_text(
        "import numpy\ndef read(image):\n    return numpy.array(image.resize((32, 32), 2)) / 255\n"
    )
    result = built.cli("preprocessors", "net", "pillow", "own.py:read")
    assert result.code == 1 and "against mean [0, 0, 0], norm [0.0039216," in result.out and "resize" not in result.out
