"""What run.py prints and draws, against each model's own library."""

import json
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as coco

import paritygate
from tests.integration.test_ultralytics import ULTRALYTICS, saved  # noqa: F401
from tests.project import pictures

SIZES = [(80, 60), (201, 333), (640, 150)]
PREDICT = """
import sys, numpy as np, ultralytics
for photo in sys.argv[2:]:
    found = ultralytics.YOLO(sys.argv[1]).predict(photo, rect=False, retina_masks=True, verbose=False)[0]
    parts = {name: getattr(found, name) for name in ("boxes", "masks", "keypoints")}
    np.savez(photo + ".npz", **{name: one.data.numpy() for name, one in parts.items() if one is not None})
"""


def answers(project, target, *arguments):
    return json.loads(project.run(sys.executable, target / "run.py", *arguments, "--json").ok().out)


@pytest.mark.parametrize(("task", "backend"), [("segment", "ncnn"), ("pose", "mnn")])
def test_a_yolo_gives_what_its_own_predict_gives(saved, project, monkeypatch, with_compiler, task, backend):  # noqa: F811
    monkeypatch.setenv("PYTHONPATH", str(ULTRALYTICS))
    own = {"emulate": False, "trust_pickle": True}
    paritygate.convert(saved / f"{task}.pt", saved / "photos", backend, "fp32", project / "release", **own)
    target, photos, seen = project / "release" / backend, [f"{number}.png" for number in range(len(SIZES))], 0
    assert (target / "cpp/CMakeLists.txt").exists()
    for number, size in enumerate(SIZES):
        pictures()[4 * number].resize(size, Image.BICUBIC).save(project / photos[number])
    paths = {"PYTHONPATH": str(ULTRALYTICS), "YOLO_CONFIG_DIR": str(project.folder)}
    project.run(sys.executable, "-c", PREDICT, saved / f"{task}.pt", *photos, env=paths).ok()
    for photo, size in zip(photos, SIZES, strict=True):
        expected, got = np.load(project / f"{photo}.npz"), answers(project, target, photo, "--draw", "drawn.png")
        rows = expected["boxes"]
        kept = (rows[:, 2:4] > rows[:, :2]).all(1)  # predict also lists boxes that lie wholly in the padding
        # predict interpolates a mask twice, which can wipe out a speck, and then it drops the detection.
        specks = [one for one in got["detections"] if "mask" in one and sum(one["mask"]["counts"][1::2]) < 300]
        found = [
            one for one in got["detections"] if one not in specks or np.abs(rows[:, 4] - one["score"]).min() < 1e-5
        ]
        table = np.reshape([[*one["box"], one["score"], one["index"]] for one in found], (-1, 6))
        np.testing.assert_allclose(table, rows[kept], atol=0.02)
        if "keypoints" in expected and found:
            np.testing.assert_allclose([one["keypoints"] for one in found], expected["keypoints"][kept], atol=0.02)
        if "masks" in expected:
            masks = np.array([coco.decode(coco.frPyObjects(one["mask"], *size[::-1])) for one in found])
            assert (masks & expected["masks"][kept]).sum() > 0.95 * (masks | expected["masks"][kept]).sum()
        drawn, plain = (np.asarray(Image.open(project / name).convert("RGB")) for name in ("drawn.png", photo))
        assert drawn.shape == plain.shape and (drawn != plain).any() == bool(got["detections"])
        seen += len(found)
    assert seen > 3


def test_a_dynamic_model_gets_the_photo_at_its_own_size_and_can_draw_a_picture(project, with_compiler):
    class Painter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.down = torch.nn.Conv2d(3, 3, 4, 4)

        def forward(self, image):
            blocks = torch.nn.functional.interpolate(self.down(image), scale_factor=4)
            return (1 - image + 0 * blocks), blocks + image

    torch.manual_seed(0)
    (project / "photos").mkdir()
    for number, picture in enumerate(pictures()[::4]):
        picture.save(project / f"photos/{number}.png")
    settings = {"inputs": {"image": {"shape": [1, 3, "h", "w"], "preprocess": {}}}, "emulate": False}
    settings |= {"sizes": [{"h": 32, "w": 48}, {"h": 64, "w": 40}], "outputs": {"negative": None, "parts": None}}
    model = Painter().eval()
    paritygate.convert(model, project / "photos", "mnn", "fp32", project / "plain", **settings)
    settings["outputs"]["parts"] = {"kind": "mask"}
    paritygate.convert(model, project / "photos", "mnn", "fp32", project / "masks", **settings)
    assert (project / "masks/mnn/cpp").is_dir()

    (photo := pictures()[1].resize((124, 92))).save(project / "fits.png")
    project.run(sys.executable, "plain/mnn/run.py", "fits.png", "--draw", "negative.png").ok()
    assert np.array_equal(Image.open(project / "negative.png"), 255 - np.asarray(photo))
    best = model(torch.tensor(np.asarray(photo) / 255).float().permute(2, 0, 1)[None])[1][0].argmax(0).numpy()
    found = answers(project, project / "masks/mnn", "fits.png")["parts"]
    assert [one["index"] for one in found] == np.unique(best).tolist()
    for one in found:
        assert np.mean(coco.decode(coco.frPyObjects(one["mask"], 92, 124)) == (best == one["index"])) > 0.999

    pictures()[1].resize((125, 91)).save(project / "odd.png")  # the model takes only multiples of 4
    got = answers(project, project / "masks/mnn", "odd.png")
    assert np.shape(got["negative"]) == (1, 3, 92, 124) and got["parts"][0]["mask"]["size"] == [91, 125]
