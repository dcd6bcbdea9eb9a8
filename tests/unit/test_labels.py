"""Labels and names as people keep them."""

import json

import numpy as np
import pytest
from PIL import Image

from paritygate import UserError
from paritygate.pipeline.data.labels.names import read_names
from paritygate.pipeline.data.labels.read import read_labels
from paritygate.pipeline.gate.texts import as_codes
from paritygate.schemas.params import Output
from tests.scoring import SIDE, sample_index, scored, write_csv

SAMPLES = ["photos/007.jpg", "photos/Zoë.JPG", "photos/b, c.jpg"]
SCORES = np.float32([[[3, 1, 0]], [[0, 3, 1]], [[0, 1, 3]]]) + np.float32(0.5)
NAN_BOX = '{"images": [], "categories": [], "annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, NaN, 1]}]}'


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
        "Datei;Klasse\n007.jpg;ant\nZoë.JPG;bee\nb, c.jpg;cat",
        "Export;May 2024\nKlasse;Datei\nant;007.jpg\nbee;Zoë.JPG\ncat;b, c.jpg",
        "Bild;Art\nother;ant\n7;ant\nzoë;bee\nb, c;cat",
        "Labels of the test set;\n007.jpg;ant\nZoë.JPG;bee\nb, c.jpg;cat",
        "id;file;score;label\n7;007.jpg;0.5;ant\n8;Zoë.JPG;0.1;bee\n9;b, c.jpg;0.2;cat",
        'file,a,b,c\r007.jpg,1,0,0\rZoë.JPG,0,1,0\r"b, c.jpg",FALSE,,TRUE\r',
    ],
)
def test_a_table_however_it_was_saved(text, tmp_path):
    assert top_1(tmp_path, text) == (1, 3)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("id;file;species\n2;007.jpg;ant\n1;Zoë.JPG;bee\n0;b, c.jpg;cat", ["file", "Species"]),
        ("file;score;category\n007.jpg;2;0\nZoë.JPG;1;1\nb, c.jpg;0;2", [1, 3]),
        ("file;class;label\n007.jpg;0;2\nZoë.JPG;1;1\nb, c.jpg;2;0", ["file", "class"]),
        ("2;007.jpg;0\n1;Zoë.JPG;1\n0;b, c.jpg;2", [2, 3]),
    ],
)
def test_a_column_that_cannot_be_told_is_asked_for(text, columns, tmp_path):
    with pytest.raises(UserError, match=r"not clear which holds the truth. Set outputs.y.columns"):
        top_1(tmp_path, text)
    assert top_1(tmp_path, text, columns=columns) == (1, 3)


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
        ("file,label\n007.jpg,0\n", {"columns": ["file", "kind"]}, "no header with file, kind, but file, label"),
        ("file,label\n007.jpg,0\n", {"columns": [1, 3]}, "nothing in column `3`"),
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
    assert metric.candidate == 1 and metric.examples[0].candidate.text == "Zebra (0.844), ant (0.114)"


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
        ("detections", "0.txt", "0 nan 0.5 0.1 0.1", "line 1 is not `CLASS X Y"),
        ("detections", "a.json", NAN_BOX, r"annotations.0.bbox.2: Input should be a finite number"),
        ("mask", "0.png", Image.new("RGB", (4, 4), "red"), "holds colours, not class numbers"),
        ("mask", "0.png", "broken", "cannot be read as an image"),
    ],
)
def test_boxes_and_masks_that_cannot_be_used(kind, name, content, said, tmp_path):
    (tmp_path / name).write_text(content) if isinstance(content, str) else content.save(tmp_path / name)
    path = tmp_path / name if name.endswith("json") else tmp_path
    with pytest.raises(UserError, match=said):
        read_labels({"y": Output(kind=kind, labels=str(path))}, sample_index(["0.jpg"]))


@pytest.mark.parametrize(
    "row",
    [
        "0.7 0.8 0.2 0.1 0.65 0.8 2 0 0 0 0.75 0.82 1",
        "0.7 0.8 0.2 0.1 0.65 0.8 1 0.75 0.82 1",
        "0.7 0.8 0.2 0.1 0.65 0.8 0.75 0.82",
        "0.6 0.75 0.8 0.75 0.8 0.85 0.6 0.85",
    ],
)
def test_yolos_keypoints_and_outlines_give_their_box(row, tmp_path):
    (tmp_path / "0.txt").write_text(f"0 {row}")
    labels = read_labels({"y": Output(kind="detections", labels=str(tmp_path))}, sample_index(["0.jpg"]))
    assert labels.outputs["y"].labels["0.jpg"].boxes[0].corners == pytest.approx((0.6, 0.75, 0.8, 0.85))


def mean_iou(folder, masks, answers, count, **settings):
    for at, mask in enumerate(masks):
        Image.fromarray(np.uint8([mask, mask])).save(folder / f"{at}.png")
    outputs = np.int64([[[one, one]] for one in answers])
    outputs = np.moveaxis(np.eye(count)[outputs] * 5.5 - 1.25, -1, 2) if count else outputs
    return scored(outputs, outputs, kind="mask", labels=folder, **settings).candidate


def test_255_is_a_class_only_for_a_model_that_has_it(tmp_path):
    assert mean_iou(tmp_path, [[0, 1, 255], [0, 255, 255]], [[0, 1, 1], [0, 0, 0]], 2) == 1
    for count in 256, None:
        assert mean_iou(tmp_path, [[0, 255, 255], [3, 3, 3]], [[0, 255, 0], [3, 3, 3]], count) == pytest.approx(2 / 3)


@pytest.mark.parametrize("count", [3, 5])
def test_masks_that_count_from_one_are_noticed(count, tmp_path):
    given = tmp_path, [[0, 1, 2], [3, 3, 1]], [[2, 0, 1], [2, 2, 0]], count
    with pytest.raises(UserError, match="reduce_labels"):
        mean_iou(*given)
    assert mean_iou(*given, reduce_labels=True) == 1


@pytest.mark.parametrize("added", [0, 2])
def test_wav2vec2s_alphabet_with_its_blank_last(added, tmp_path):
    names, truth = ["a", "b", "|", "[UNK]", "[PAD]"], write_csv(tmp_path / "l.csv", ["AB B", "BA A"])
    outputs = np.eye(5 + added)[[[[0, 0, 1, 2, 4, 1]], [[1, 4, 0, 2, 0, 0]]]] * 5.5 - 1.25
    assert scored(outputs, outputs, kind="sequence", labels=truth, names=names, blank=4).candidate == 1
    with pytest.raises(UserError, match="Set it to 4"):
        scored(outputs, outputs, kind="sequence", labels=truth, names=names, blank=0)


@pytest.mark.parametrize(
    ("said", "wanted", "right"),
    [
        (["GO ON", "STOP"], ["go on", "stop"], 1),
        (["Go on", "Stop"], ["GO ON", "STOP"], 1),
        (["Go on", "stop"], ["Go on", "Stop"], 8 / 9),
    ],
)
def test_letter_case_counts_only_where_both_sides_have_it(said, wanted, right, tmp_path):
    outputs, truth = np.stack([as_codes(text, 16) for text in said]), write_csv(tmp_path / "l.csv", wanted)
    assert scored(outputs, outputs, kind="sequence", labels=truth).candidate == pytest.approx(right)


def test_cocos_cap_is_for_each_class(tmp_path):
    places = (np.stack(np.divmod(np.arange(144), 12), 1) + 0.5) / 12
    boxes, classes = np.hstack([places, np.full((144, 2), 0.05)]), np.arange(144) % 2
    rows = np.hstack([boxes * SIDE, np.eye(2)[classes] * np.linspace(0.5, 0.9, 144)[:, None]])
    for at in range(2):
        np.savetxt(tmp_path / f"{at}.txt", np.column_stack([classes, boxes]))
    outputs = np.float32([[rows], [rows[::-1]]])
    assert scored(outputs, outputs, kind="detections", labels=tmp_path, boxes=(0, 4), scores=(4, 6)).candidate == 1
