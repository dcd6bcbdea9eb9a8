"""mAP against faster-coco-eval and torchvision's NMS, for each way in which detectors lay their outputs out."""

import json

import numpy as np
import pytest
import torch
from faster_coco_eval import COCO, COCOeval_faster
from torchvision.ops import batched_nms

from tests.scoring import SIDE, figures, sample_index, scored

PHOTOS = [(200, 100), (90, 160), (120, 120)] * 5
IDS = [1, 3, 7]  # with gaps, as COCO's
INDEX = sample_index([f"photos/{at}.jpg" for at in range(len(PHOTOS))], PHOTOS, resize="letterbox")


def in_the_input(corners, photo):
    factor = SIDE / max(photo)
    size = np.round(np.array(photo) * factor)
    return corners * np.tile(size / photo, 2) + np.tile((SIDE - size) // 2, 2)


def centred(corners):
    return np.concatenate([(corners[..., :2] + corners[..., 2:]) / 2, corners[..., 2:] - corners[..., :2]], -1)


def scene(copies):
    """Four objects in each photo; and 24 rows of boxes, classes and scores, with `copies` near each object."""
    random, sizes = np.random.default_rng(0), np.tile(PHOTOS, 2)[:, None]
    low = random.uniform(0.05, 0.5, (len(PHOTOS), 24, 2))
    boxes, classes = (
        np.concatenate([low, low + random.uniform(0.2, 0.4, low.shape)], -1),
        random.integers(0, 3, low.shape[:2]),
    )
    truth, scores = (boxes[:, :4] * sizes, classes[:, :4].copy()), random.uniform(0.01, 0.24, classes.shape)
    boxes[:, : 4 * copies] = np.tile(boxes[:, :4], (copies, 1)) + random.normal(0, 0.012, (len(PHOTOS), 4 * copies, 4))
    classes[:, : 4 * copies] = np.tile(classes[:, :4], copies)
    scores[:, : 4 * copies] = random.uniform(0.15, 0.95, (len(PHOTOS), 4 * copies))
    order, photos = random.permuted(np.tile(np.arange(24), (len(PHOTOS), 1)), axis=1), np.arange(len(PHOTOS))[:, None]
    return truth, (boxes * sizes)[photos, order], classes[photos, order], scores[photos, order].astype(np.float32)


def coco_of(truth, crowds=True):
    images = [{"id": at, "file_name": f"{at}.jpg", "width": w, "height": h} for at, (w, h) in enumerate(PHOTOS)]
    annotations = [
        {"image_id": at, "category_id": IDS[number], "bbox": [*box[:2], *(box[2:] - box[:2])], "area": 99}
        for at, own in enumerate(zip(*truth, strict=True))
        for box, number in zip(*own, strict=True)
    ]
    annotations = [one | {"id": at, "iscrowd": int(crowds and at % 9 == 0)} for at, one in enumerate(annotations, 1)]
    return {
        "images": images,
        "annotations": annotations,
        "categories": [{"id": at, "name": f"thing {at}"} for at in IDS],
    }


def official(coco, boxes, classes, scores, suppress=False):
    results = []
    for at, own in enumerate(zip(boxes, scores.astype(float), classes, strict=True)):
        for row in batched_nms(*map(torch.tensor, own), 0.7).tolist() if suppress else range(24):
            box = own[0][row]
            found = {"bbox": [*box[:2], *(box[2:] - box[:2])], "score": own[1][row], "category_id": IDS[own[2][row]]}
            results.append({"image_id": at} | found)
    truth = COCO(json.loads(json.dumps(coco)))
    evaluation = COCOeval_faster(truth, truth.loadRes(results), "bbox")
    evaluation.run()
    assert 0.2 < evaluation.stats[0] < 0.9
    return pytest.approx({"mAP": evaluation.stats[0], "mAP50": evaluation.stats[1]}, abs=1e-6)


def outputs_of(form, boxes, classes, scores):
    corners = np.stack([in_the_input(*pair) for pair in zip(boxes, PHOTOS, strict=True)])
    by_class = np.eye(3)[classes] * scores[..., None]
    if form == "yolov8":
        outputs = {"y": np.concatenate([centred(corners), by_class], -1).transpose(0, 2, 1)}
    elif form == "yolov5":
        outputs = {"y": np.concatenate([centred(corners), scores[..., None] / 0.99, np.eye(3)[classes] * 0.99], -1)}
    elif form == "end to end":
        outputs = {"y": np.concatenate([corners, scores[..., None], classes[..., None]], -1)}
    elif form == "three outputs":
        outputs = {"y": corners, "scores": scores, "classes": np.array(IDS)[classes]}
    else:  # DETR has a column for each id, and the last for no object
        shares = np.concatenate([np.eye(8)[np.array(IDS)[classes]] * scores[..., None], 1 - scores[..., None]], -1)
        outputs = {"y": centred(corners) / SIDE, "logits": np.log(shares + 1e-12) + 5}
    if form == "detr after features":
        random = np.random.default_rng(0)
        outputs = {"hidden": random.normal(size=(15, 24, 16)), "points": random.uniform(size=(15, 24, 6))} | outputs
    return {name: one[:, None].astype(np.float32 if one.dtype.kind == "f" else int) for name, one in outputs.items()}


@pytest.mark.parametrize("form", ["yolov8", "yolov5", "end to end", "three outputs", "detr", "detr after features"])
def test_map_in_the_photos_own_coordinates(form, tmp_path):
    has_no_nms = form.startswith("yolo")
    truth, *found = scene(copies=3 if has_no_nms else 1)
    (tmp_path / "instances.json").write_text(json.dumps(coco := coco_of(truth)))
    outputs, names = outputs_of(form, *found), [f"Thing {at}" for at in IDS] if form == "yolov5" else None
    metric = scored(outputs, outputs, INDEX, kind="detections", labels=tmp_path / "instances.json", names=names)
    assert figures(metric) == official(coco, *found, suppress=has_no_nms)
    assert metric.examples[0].reference.boxes[0].caption.lower().startswith("thing")
    assert scored(outputs, outputs, INDEX, kind="detections").candidate == 1


def test_yolo_text_files_give_what_coco_json_gives(tmp_path):
    truth, *found = scene(copies=3)
    for at, own in enumerate(zip(*truth, strict=True)):
        rows = np.column_stack([own[1], centred(own[0] / np.tile(PHOTOS[at], 2))])
        np.savetxt(tmp_path / f"{at}.txt", rows, "%.9g", newline="\r\n")
    (tmp_path / "classes.txt").write_text("cup\nfork\nplate\n")
    outputs = outputs_of("yolov8", *found)
    metric = scored(outputs, outputs, INDEX, kind="detections", labels=tmp_path)
    assert figures(metric) == official(coco_of(truth, crowds=False), *found, suppress=True)
    assert {box.caption for box in metric.examples[0].truth.boxes} <= {"cup", "fork", "plate"}


def test_moved_boxes_lower_map_against_the_reference():
    _, boxes, *rest = scene(copies=1)
    sides = (outputs_of("detr", one, *rest) for one in (boxes, boxes + 3))
    metric = scored(*sides, INDEX, kind="detections")
    assert metric.reference == 1 and 0.3 < metric.candidate < 0.8 and metric.drop_interval[0] > 0
