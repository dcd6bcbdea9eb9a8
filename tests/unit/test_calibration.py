"""Calibration sets as people keep them."""

import numpy as np
import pytest
from PIL import Image

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.data.samples import Samples
from tests.project import image_input, pictures

VALUES = np.random.default_rng(0).normal(size=(5, 3, 4)).astype(np.float32)
ONE = {"a": {"shape": [1, 3, 4]}}
TWO = ONE | {"b": {"shape": [1, 3, 4]}}


def decode(project, inputs, calibration="set", **settings):
    (project / "net.pt").write_bytes(b"\x80")
    model = {"checkpoint": "net.pt", "calibration": calibration, "inputs": inputs} | settings
    project.write_params({"models": {"net": model}, "targets": {}})
    project.stage("plan")
    project.stage("calibrate", "net")
    return Samples(project / "artifacts/net/calibrate/output")


@pytest.fixture
def folder(project):
    (project / "set").mkdir()
    return project / "set"


def test_images_of_every_mode_among_clutter(project, folder):
    grey = pictures()[0].convert("L")
    (folder / "猫 class").mkdir()
    for name, mode in {"a.Png": "L", "b.bmp": "P", "c.png": "RGBA", "d.tif": "CMYK", "猫 class/e f.bmp": "RGB"}.items():
        grey.convert(mode).save(folder / name)
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(folder / "deep.png")
    grey.save(folder / "g.webp", lossless=True)
    exif = Image.Exif()
    exif[0x0112] = 6
    grey.rotate(90, expand=True).save(folder / "turned.png", exif=exif)
    for clutter in "Thumbs.db", ".DS_Store", "labels.txt", "._a.png":
        (folder / clutter).write_text("x")
    stored = [sample["image"] for sample in decode(project, image_input()).stored]
    assert len(stored) == 8 and stored[0].dtype == np.uint8
    assert all(np.array_equal(one, stored[0]) for one in stored)


def test_an_unreadable_image_is_named(project, folder):
    (folder / "broken.JPEG").write_bytes(b"\xff\xd8\xff")
    with pytest.raises(UserError, match=r"broken\.JPEG cannot be read"):
        decode(project, image_input())


def test_centre_crop_matches_torchvision(project, folder):
    from torchvision import transforms

    pictures()[0].save(folder / "a.png")
    expected = transforms.CenterCrop(28)(transforms.Resize(32)(pictures()[0]))
    got = decode(project, image_input((1, 3, 28, 28), resize="center_crop", crop_fraction=0.875)).stored[0]["image"]
    assert np.array_equal(got[0], expected)


def test_letterbox_pads(project, folder):
    pictures()[0].save(folder / "a.png")
    got = decode(project, image_input(resize="letterbox", pad_value=7)).stored[0]["image"][0]
    assert (got[:4] == 7).all() and (got[28:] == 7).all() and (got[4] != 7).any()


def test_the_users_own_function(project, folder):
    pictures()[0].save(folder / "a.png")
    (project / "own.py").write_text("import numpy\ndef read(image):\n    return numpy.full((3, 4), image.width)\n")
    assert (decode(project, {"a": ONE["a"] | {"preprocess": "own.py:read"}}).stored[0]["a"] == 80).all()


@pytest.mark.parametrize("form", ["rows", "batches", "float64", "npy", "npz"])
def test_arrays_in_every_form(project, folder, form):
    for number, row in enumerate(VALUES):
        np.save(folder / f"{number}.npy", {"batches": row[None], "float64": row.astype(float)}.get(form, row))
    np.save(project / "npy.npy", VALUES)
    np.savez_compressed(project / "npz.npz", a=VALUES)
    samples = decode(project, ONE, f"{form}.{form}" if form.startswith("np") else "set")
    assert np.array_equal(np.concatenate([sample["a"] for sample in samples.stored]), VALUES)


def test_rknns_list_file_with_two_inputs(project, folder):
    for number, row in enumerate(VALUES):
        np.save(folder / f"{number}.npy", row)
    (folder / "dataset.txt").write_bytes("\ufeff0.npy 1.npy\r\n\r\n./2.npy  3.npy\r\n".encode())
    samples = decode(project, TWO, "set/dataset.txt")
    assert np.array_equal(samples.stored[1]["b"][0], VALUES[3]) and len(samples.stored) == 2
    before = (project / "artifacts/_plan/calibrate/net.json").read_text()
    np.save(folder / "3.npy", -VALUES[3])
    project.stage("plan")
    assert (project / "artifacts/_plan/calibrate/net.json").read_text() != before


def test_validation_is_gated_and_both_sets_are_capped(project):
    np.save(project / "a.npy", VALUES)
    np.save(project / "b.npy", -VALUES)
    samples = decode(project, ONE, "a.npy", validation="b.npy", max_samples=3)
    assert [samples.labels[index][0] for index in samples.gated()] == ["b"] * 3
    assert [samples.labels[index][0] for index in samples.quantization_split(None)[0]] == ["a"] * 3


@pytest.mark.parametrize(
    ("values", "message"), [(VALUES[:, :2], r"shape \[2, 4\]"), (VALUES * np.nan, "NaN"), (VALUES[:0], "holds no")]
)
def test_wrong_arrays_are_named(project, values, message):
    np.save(project / "a.npy", values)
    with pytest.raises(UserError, match=rf"a\.npy.*{message}"):
        decode(project, ONE, "a.npy")
