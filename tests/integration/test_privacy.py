"""A release holds nothing of the user's but the model, and its made-up test vectors still show faults."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torchvision.ops import nms

import paritygate
from paritygate.pipeline._support.errors import GateError, UserError
from paritygate.pipeline.data.samples import Samples
from tests.project import targets


@pytest.mark.parametrize("vectors", ["made_up", False])
def test_no_sample_label_name_or_place_is_released(project, vectors):
    labels = project.folder.parent / "secret-labels.csv"
    outputs = {"logits": {"kind": "classes", "labels": str(labels)}}
    chosen = (
        targets("mnn") | targets("rknn", precision="int8", quantize={"method": "normal"}) if vectors else targets("mnn")
    )
    project.create("Classifier", chosen, outputs=outputs, test_vectors=vectors, calibration=str(project / "secret"))
    (project / "photos").rename(project / "secret")
    files = [file.rename(file.with_stem(f"secret{file.stem}")) for file in sorted((project / "secret").iterdir())]
    rows = [f"{file.name},secret-person-{at % 10}\n" for at, file in enumerate(files[1:])]
    labels.write_text("".join(["file,label\n", *rows, "secret-gone.png,secret-person-1\n"]))
    manifest, released = project.release(), project.released()
    assert "secret" in " ".join(project.verdict("mnn").warnings) and manifest.targets["mnn"].gate.metrics
    assert manifest.targets["mnn"].test_vectors == (4 if vectors else 0)
    samples = Samples(project / "artifacts/net/calibrate/output").stored
    for private in [b"secret", bytes(project.folder.parent), *(one["image"][0, 9].tobytes() for one in samples)]:
        assert [name for name, data in released.items() if private in data] == []


def run_vectors(release, results, change=None):
    """What an application with a changed copy of the bundle writes, as `verify` judges it."""
    (name,) = json.loads((release / "manifest.json").read_bytes())["targets"]
    app = shutil.copytree(release / name, results / "app")
    for file in app.glob("vectors/*/input_0.bin") if change else ():
        change(np.fromfile(file, "f").reshape(3, 16, 16)).tofile(file)
    subprocess.run([sys.executable, app / "run.py", "--vectors", results], check=True, capture_output=True)
    return paritygate.verify(release, target=name, outputs=results)


class Spotter(nn.Module):
    """It finds only a bright square, which each sample has and no made-up input does."""

    def __init__(self):
        super().__init__()
        self.head = nn.Conv2d(3, 5, 4, 4).requires_grad_(False)
        self.head.weight[4], self.head.bias[4] = 0.1, -8

    def forward(self, x):
        rows = self.head(x).flatten(2)[0].T.sigmoid()
        rows = rows[rows[:, 4] > 0.5]
        boxes = torch.cat([rows[:, :2] * 40, rows[:, :2] * 40 + rows[:, 2:4] * 10 + 2], 1)
        return torch.cat([boxes, rows[:, 4:]], 1)[nms(boxes, rows[:, 4], 0.9)]


def test_a_detector_that_sees_nothing_in_the_vectors_still_shows_faults(tmp_path):
    torch.manual_seed(0)
    samples = 0.3 * torch.randn(16, 1, 3, 16, 16)
    for at, sample in enumerate(samples):
        sample[..., at // 4 * 4 :, at % 4 * 4 :][..., :4, : 4 + at % 2 * 4] += 2
    release = tmp_path / "release"
    result = paritygate.convert(Spotter().eval(), list(samples), "ncnn", "fp32", release, cut=["/Sigmoid_output_0"])
    assert result.passed and json.loads((release / "ncnn/model.json").read_bytes())["made_up"]["before_tail"]
    assert paritygate.verify(release, target="ncnn").passed and run_vectors(release, tmp_path / "right").passed
    assert not run_vectors(release, tmp_path / "swapped", lambda image: image[::-1]).passed


@pytest.mark.parametrize("backend", ["ncnn", "mnn"])
def test_made_up_vectors_pass_a_correct_int8_device_and_no_wrong_one(tmp_path, backend):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 32, 3, 2), nn.ReLU(), nn.Conv2d(32, 16, 3), nn.AdaptiveAvgPool2d(1)).eval()
    release = tmp_path / "release"
    assert paritygate.convert(
        network, list(torch.randn(48, 1, 3, 16, 16)), backend, "int8", release, emulate=False
    ).passed
    assert run_vectors(release, tmp_path / "right").passed
    assert not run_vectors(release, tmp_path / "swapped", lambda image: image[::-1]).passed
    assert not run_vectors(release, tmp_path / "layout", lambda image: image.transpose(1, 2, 0)).passed


@pytest.fixture
def joined(project):
    """A model whose `join` lies outside the project, and imports a module within it that reads a table."""
    (outside := project.folder.parent / "outside").mkdir()
    (outside / "glue.py").write_text(
        "import scale\ndef join(values, encoder):\n    return encoder(values) * scale.BY\n"
    )
    (project / "scale.py").write_text("import os\nos.path.exists('keys.json')\nBY = float(open('data/by.txt').read())")
    (project / "data").mkdir()
    (project / "data/by.txt").write_text("2")
    (project / "keys.json").write_text("secret")
    np.save(project / "values.npy", np.random.default_rng(0).normal(size=(8, 8)))
    settings = {"parts": {"encoder": None}, "join": f"{outside}/glue.py:join", "ship": ["data"]}
    return project.create_looping(
        "Speller", targets("mnn", precision="fp32"), {"values": [1, 8]}, "values.npy", **settings
    )


def test_join_ships_its_modules_and_what_is_listed(joined):
    joined.release()
    released = joined.released()
    shipped = {name.removeprefix("mnn/join/") for name in released if name.startswith("mnn/join/")}
    assert shipped == {"glue.py", "scale.py", "data/by.txt"}
    assert not any(b"secret" in data or bytes(joined.folder.parent) in data for data in released.values())
    (joined / "data/new.txt").touch()
    with pytest.raises(GateError, match="data/ has changed"):
        joined.stage("release", "net")


@pytest.mark.parametrize(
    ("ship", "said"),
    [
        ([], r"reads data/by.txt, .* `ship: \[data/by.txt\]`"),
        (["data"], "data/link is a link"),
        (["../outside"], "not inside the project"),
        (["date"], "date does not exist"),
    ],
)
def test_a_file_that_would_be_missing_or_ship_by_accident_is_refused(joined, ship, said):
    (joined / "data/link").symlink_to(joined / "keys.json")
    with joined.params() as params:
        params["models"]["net"]["ship"] = ship
    with pytest.raises(UserError, match=said):
        joined.export()


def test_a_run_py_that_does_not_repeat_the_gate_blocks_the_release(joined):
    (joined / "scale.py").write_text("import os\nBY = float(os.environ.get('BY', 1))")
    with joined.params() as params:
        params["models"]["net"]["env"] = {"BY": 2}
    (cause,) = joined.export().blocked("mnn").causes
    assert cause.kind == "join" and "gives another answer" in cause.message
