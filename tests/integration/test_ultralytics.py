"""Ultralytics' checkpoints, with the real Ultralytics, which `make test` installs apart from all else."""

import contextlib
import sys

import numpy as np
import pytest
from ruamel.yaml import YAML

import paritygate
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.project.starter import starting_params
from paritygate.pipeline.project.stored import stored_graphs
from tests.project import ROOT, pictures, targets

ULTRALYTICS = ROOT / ".venv-zoo"
TASKS = ["detect", "end_to_end", "segment", "pose", "obb", "classify"]


@pytest.fixture(scope="module")
def saved(once):
    def build(project):
        (project / "photos").mkdir()
        for number, picture in enumerate(pictures()[::2]):
            picture.save(project / f"photos/{number:02}.png")
        paths = {"PYTHONPATH": f"{ULTRALYTICS}:{ROOT}", "YOLO_CONFIG_DIR": str(project.folder)}
        project.run(sys.executable, "-m", "tests.yolos", ".", "photos/00.png", *TASKS, env=paths).ok()

    return once("ultralytics", build)


@pytest.fixture
def started(saved, tmp_path, monkeypatch):
    """Gives a project with the settings that `init` writes for a task's checkpoint."""
    monkeypatch.setenv("PYTHONPATH", str(ULTRALYTICS))

    def start(task):
        project = saved.copy(tmp_path / "project")
        checkpoint = (project / f"{task}.pt").rename(project / "net.pt")
        with contextlib.chdir(project.folder):
            project.write_params(YAML(typ="safe").load(starting_params(checkpoint, project / "photos", False, True)))
        return project

    return start


@pytest.mark.parametrize("task", ["end_to_end", "classify"])
def test_the_reference_gives_what_predict_gives(started, task):
    project = started(task)
    project.stage("plan")
    project.stage("calibrate", "net")
    project.stage("export", "net")
    with contextlib.chdir(project.folder):
        (got,) = stored_graphs("net").model.references()[0].samples[0].values()
    expected = np.load(project / f"{task}.npy")
    if task == "classify":
        np.testing.assert_allclose(got[0], expected, atol=1e-5)
    else:  # the photo is 80 × 60, so it lies 8 pixels down in the input
        boxes = ((got[0, : len(expected), :4] - [0, 8, 0, 8]) / 0.8).clip(0, [80, 60, 80, 60])
        assert len(expected) == np.sum(got[0, :, 4] > 0.25) > 0
        np.testing.assert_allclose(np.c_[boxes, got[0, : len(expected), 4:]], expected, atol=1e-3)


def test_a_segmenter_is_released_in_int8_on_a_chip_with_no_float(started):
    project = started("segment")
    with project.params() as params:
        params["targets"] = targets("rknn", precision="int8", platform="rv1106")
    target = project.release().targets["rknn"]
    assert "cut_decoding" in target.repairs
    # For each of two scales the boxes, the scores and the coefficients, and then the prototypes.
    assert [port.shape[1] for port in target.outputs] == [64, 64, 3, 3, 8, 8, 8]


def test_oriented_boxes_are_a_plain_tensor(started):
    with started("obb").params() as params:
        assert params["models"]["net"]["outputs"] == {"detections": {"kind": "tensor"}}


def test_convert_needs_no_settings(saved, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ULTRALYTICS))
    own = {"outputs": {"detections": {"threshold": 0.3}}, "emulate": False, "trust_pickle": True}
    result = paritygate.convert(saved / "pose.pt", saved / "photos", "mnn", "fp32", tmp_path / "release", **own)
    kind = result.manifest.output_kinds["detections"]
    assert (kind.scores, kind.keypoints, kind.threshold) == ((4, 7), (5, 3), 0.3)


def test_one_message_says_all_that_is_missing(saved, project, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    refused = project.cli("init", saved / "detect.pt", "--calibration", saved / "photos")
    assert refused.code and "pip install ultralytics" in refused.text and "--trust-pickle" in refused.text
    assert not (project / "params.yaml").exists()
    monkeypatch.setenv("PYTHONPATH", str(ULTRALYTICS))
    with pytest.raises(UserError, match="To convert it, pass trust_pickle=True"):
        paritygate.convert(saved / "detect.pt", saved / "photos", out=project / "release")
