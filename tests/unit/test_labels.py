"""Labels and names as people keep them."""

import json

import numpy as np
import pytest
from PIL import Image

from paritygate import UserError
from paritygate.pipeline.data.labels.names import read_names
from paritygate.pipeline.data.labels.read import read_labels
from paritygate.schemas.params import Output
from tests.scoring import sample_index, scored

SAMPLES = ["photos/007.jpg", "photos/Zoë.JPG", "photos/b, c.jpg"]
SCORES = np.float32([[[3, 1, 0]], [[0, 3, 1]], [[0, 1, 3]]]) + np.float32(0.5)


def top_1(tmp_path, text, samples=SAMPLES, **settings):
    (tmp_path / "labels.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    metric = scored(SCORES, SCORES, sample_index(samples), kind="classes", labels=tmp_path / "labels.csv", **settings)
    return metric.candidate, metric.samples


@pytest.mark.parametrize(
    "text",
    [
        'file,label\n007.jpg,0\nZoë.JPG,1\n"b, c.jpg",2\n',
        "\ufeffFile;Label\r\n007.jpg;0\r\n;\r\n\r\nZoë.JPG;1,0\r\nb, c.jpg;2\r\n;\r\n",
        "sep=;\nLABEL;Notes;FILE NAME\nAnt;;7\nbee;blurred;zoe\u0308.jpg\nCAT;;B, C.JPG",
        "C:\\data\\photos\\007.jpg\tant\nC:\\data\\photos\\Zoë.JPG\tbee\nC:\\data\\photos\\b, c.jpg\tcat\n",
        ',file,label\n0,images/007.jpg, 0.0\n1,images/Zoë.JPG, 1.0\n2,"images/b, c.jpg", 2.0\n',
        "# exported today\nMy labels\n\nfile;;label\n7;;0\nzoë;;1\nb, c;;2",
        '007.jpg,ant\nZoë.JPG,photo\n"b, c.jpg",zebra',
        'file,a,b,c\r007.jpg,1,0,0\rZoë.JPG,0,1,0\r"b, c.jpg",FALSE,,TRUE\r',
    ],
)
def test_a_table_however_it_was_saved(text, tmp_path):
    assert top_1(tmp_path, text) == (1, 3)


def test_a_list_with_a_number_after_each_path(tmp_path):
    assert top_1(tmp_path, "a/1.png 0\nb/1.png 1\nb/2.png 2\n", ["val/a/1.png", "val/b/1.png", "val/b/2.png"]) == (1, 3)


def test_names_give_the_order_and_a_wordnet_id_or_a_synonym_will_do(tmp_path):
    names = ["n00000003 zebra", "n00000002 sea lion, otary", "n00000001 ant"]
    assert top_1(tmp_path, '7,n00000003\nzoë,Sea_Lion\n"b, c",ant', names=names) == (1, 3)


@pytest.mark.parametrize(
    ("text", "settings", "said"),
    [
        ("file,label\n007.jpg,1\nZoë.JPG,3\n", {}, "has class 3, but the model's are 0 to 2"),
        ("file,label\n007.jpg,ant\nZoë.JPG,bee\n", {}, r"names 2 classes .* Set outputs.y.names"),
        ("file,label\n007.jpg,bea\n", {"names": ["ant", "bee", "cat"]}, "no class `bea`. Did you mean `bee`"),
        ("file,label\n007.jpg,0\n", {"names": ["ant", "bee"]}, "2 names for 3 classes"),
        ("file,label\n007.jpg,0\n007.jpg,1\n", {}, "line 3: 007.jpg has another label"),
        ("file,label\nb, c.jpg,0\n", {}, "line 2 has more cells than the header"),
        ('file,label\n"007.jpg,0\n', {}, "Close each quote"),
        ("file,label\nother.jpg,0\n", {}, "labels none of the gated samples, such as photos/007.jpg"),
        ("file,label\n", {}, "it holds none"),
        ("0\n1\n2\n", {}, "needs two columns"),
        ("", {}, "needs two columns"),
        ("file,label\nZoë.JPG,1\n".encode("cp1252"), {}, "is not UTF-8"),
        ("file,label\n007.jpg,1\n".encode("utf-16-le"), {}, "is not UTF-8"),
        (
            "file,label\n1.png,0\n",
            {"samples": ["a/1.png", "b/1.png", "b/2.png"]},
            "could be .*Write it with its folder",
        ),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, settings, said, tmp_path):
    with pytest.raises(UserError, match=said):
        top_1(tmp_path, text, **settings)


def test_a_sample_with_no_label_and_a_label_with_no_sample_are_named(tmp_path):
    index = sample_index(["val/cat/1.png", "val/cat/2.png", "train/cat/3.png"])
    index.entries[2].gated, index.left_out = False, ["val/cat/4.png"]
    (tmp_path / "l.csv").write_text("cat/1.png,0\ndog/2.png,1\ncat/3.png,0\ncat/4.png,0\n")
    labels = read_labels({"y": Output(kind="classes", labels=str(tmp_path / "l.csv"))}, index)
    assert list(labels.outputs["y"].labels) == ["val/cat/1.png"]
    assert "1 of 2 samples: val/cat/2.png" in labels.warnings[0] and labels.warnings[1].endswith("sample: dog/2.png.")


def test_the_labels_of_the_calibration_set_are_not_taken_for_the_validation_sets(tmp_path):
    index = sample_index(["val/1.png", "train/1.png"])
    index.entries[1].gated = False
    (tmp_path / "l.csv").write_text("train/1.png,0\n")
    with pytest.raises(UserError, match="labels none of the gated"):
        read_labels({"y": Output(kind="classes", labels=str(tmp_path / "l.csv"))}, index)


def test_class_subfolders_are_in_image_folders_order(tmp_path):
    for name in "Zebra", "ant", "bee", ".cache":
        (tmp_path / name).mkdir()
        Image.new("L", (2, 2)).save(tmp_path / name / "1.png")
    index = sample_index(["Zebra/1.png", "ant/1.png", "bee/1.png"])
    metric = scored(SCORES, SCORES, index, kind="classes", labels=tmp_path)
    assert metric.candidate == 1 and metric.examples[0].candidate.text == "Zebra (3.5), ant (1.5)"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "\ufeffant \r\nbee\r\n\r\n"),
        ("data.yaml", "path: .\nnames:\n  1: bee\n  0: ant\n"),
        ("config.json", json.dumps({"id2label": {"0": "ant", "1": "bee"}, "depth": 3})),
        ("vocab.json", json.dumps({"bee": 1, "ant": 0})),
        ("list.json", json.dumps(["ant", "bee"])),
    ],
)
def test_files_of_names(name, text, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    assert read_names(tmp_path / name, False) == ["ant", "bee"]


@pytest.mark.parametrize(
    ("kind", "name", "content", "said"),
    [
        ("detections", "0.txt", "0 120 80 30 30", "0.txt, line 1 seems to be in pixels"),
        ("detections", "0.txt", "\ncat 0.5 0.5 0.1 0.1", "line 2 is not `CLASS X Y"),
        ("detections", "results.json", "[]", "Give COCO's JSON"),
        ("mask", "0.png", Image.new("RGB", (4, 4), "red"), "holds colours, not class numbers"),
        ("mask", "0.png", "broken", "cannot be read as an image"),
    ],
)
def test_boxes_and_masks_that_cannot_be_used(kind, name, content, said, tmp_path):
    (tmp_path / name).write_text(content) if isinstance(content, str) else content.save(tmp_path / name)
    path = tmp_path / name if name.endswith("json") else tmp_path
    with pytest.raises(UserError, match=said):
        read_labels({"y": Output(kind=kind, labels=str(path))}, sample_index(["0.jpg"]))
