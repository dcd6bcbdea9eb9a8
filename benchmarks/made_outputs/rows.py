"""Outputs that are rows of detections: the best k, a transformer's queries, and a dense head's anchors."""

from collections.abc import Iterator

import numpy as np
from numpy import s_
from scipy.special import expit

from benchmarks.made_outputs.making import PRECISIONS, Case, Random, build, case, changed, noisy, stored
from paritygate.pipeline._support.arrays import Array


def _best(boxes: Array, scores: Array, classes: Array, count: int = 60) -> Array:
    order = np.argsort(-scores, 1, kind="stable")[:, :count, None]
    return np.take_along_axis(np.dstack([boxes, scores, classes]), order, 1)


def top_k(random: Random) -> Iterator[Case]:
    corners, sides = random.uniform(0, 500, (32, 1500, 2)), random.uniform(60, 140, (32, 1500, 2))
    boxes, logits = np.dstack([corners, corners + sides]), random.normal(-4.5, 1.5, (32, 1500))
    classes = random.integers(0, 80, (32, 1500))
    rows = _best(boxes, expit(logits), classes)

    def apart(joined: Array) -> dict[str, Array]:
        return {"boxes": joined[..., :4], "scores": joined[..., 4], "labels": joined[..., 5].astype(int)}

    for precision in PRECISIONS:
        scores = stored(expit(noisy(random, logits, precision)), precision)
        got = _best(build(random, boxes, precision, 0.2), scores, classes)
        kind = "detections"
        yield case("near-ties swap", True, precision, rows, got, kind)
        yield case("the same with no kind", True, precision, rows, got)
        yield case("the same in three outputs", True, precision, apart(rows), apart(got), kind)
        yield case("classes off by one", False, precision, rows, changed(got, s_[..., 5], add=1), kind)
        yield case("x and y swapped", False, precision, rows, got[..., [1, 0, 3, 2, 4, 5]], kind)
        yield case("the best row is lost", False, precision, rows, np.hstack([got[:, 1:], got[:, -1:]]), kind)
        rolled = apart(got) | {"boxes": np.roll(got[..., :4], 1, 1)}
        yield case("boxes of the wrong rows", False, precision, apart(rows), rolled, kind)
        yield case("one photo is another's", False, precision, rows, changed(got, 3, got[4]), kind)
    fp16 = stored(rows, "fp16")
    yield case("the last box is always wrong", False, "fp16", rows, changed(fp16, s_[:, -1, :4], 0), "detections")


def queries(random: Random) -> Iterator[Case]:
    latent, logits = random.normal(size=(24, 1, 50, 4)), random.normal(-3, 1, (24, 1, 50, 12))
    logits[..., -1] = random.normal(4, 1, (24, 1, 50))
    logits[:, 0, :3, 2] += 12
    order = np.argsort(random.random((24, 1, 50, 1)), 2)
    logits = np.take_along_axis(logits, np.argsort(random.random((24, 1, 50, 1)), 2), 2)
    expected = {"boxes": expit(latent), "logits": logits}
    for precision in PRECISIONS:
        got = {"boxes": expit(noisy(random, latent, precision, 0.5)), "logits": build(random, logits, precision)}
        shuffled = {name: np.take_along_axis(one, order, 2) for name, one in got.items()}
        yield case("in order", True, precision, expected, got, "detections")
        yield case("in another order", True, precision, expected, shuffled, "detections")
        yield case("only the boxes reordered", False, precision, expected, shuffled | {"logits": got["logits"]})
        halved = shuffled | {"boxes": changed(shuffled["boxes"], s_[..., 2:], times=0.5)}
        yield case("reordered, sides halved", False, precision, expected, halved, "detections")


def anchors(random: Random) -> Iterator[Case]:
    grid = np.stack(np.meshgrid(np.arange(16), np.arange(16))).reshape(2, -1) * 32.0 + 16
    boxes = np.hstack([grid + random.normal(0, 8, (150, 2, 256)), random.uniform(40, 160, (150, 2, 256))])
    logits = random.normal(-7, 1, (150, 5, 256))
    logits[np.arange(150), 2, random.integers(0, 256, 150)] = 1.5
    expected = np.hstack([boxes, expit(logits)])
    for precision in PRECISIONS:
        got = np.hstack([noisy(random, boxes, precision), expit(noisy(random, logits, precision))])
        yield case("rounded", True, precision, expected, got, "detections")
        yield case("one photo loses its scores", False, precision, expected, changed(got, s_[17, 4:], 0), "detections")
        yield case("anchors reversed", False, precision, expected, got[..., ::-1], "detections")
