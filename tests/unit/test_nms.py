"""The non-maximum suppression of the metric and of run.py, against torchvision's."""

import numpy as np
import pytest
import torch
from torchvision.ops import nms

from paritygate.pipeline.gate.metrics.boxes import MAX_DETECTIONS, NMS_OVERLAP
from paritygate.pipeline.runtime.detections import Found, suppressed


@pytest.mark.parametrize(("count", "spread"), [(0, 1), (40, 10), (1500, 25), (1500, 300)])
def test_it_keeps_the_best_of_each_class(count, spread):
    random = np.random.default_rng(0)
    low, classes = random.uniform(0, spread, (count, 2)), random.integers(0, 3, count)
    corners, scores = np.hstack([low, low + random.uniform(30, 50, (count, 2))]), np.linspace(1, 0, count)
    expected = []
    for own in (np.flatnonzero(classes == number) for number in range(3)):
        kept = nms(torch.tensor(corners[own]), torch.tensor(scores[own]), NMS_OVERLAP).numpy()
        expected += own[kept[:MAX_DETECTIONS]].tolist()
    found = Found(np.arange(count), classes, scores, corners)
    assert suppressed(found, NMS_OVERLAP, MAX_DETECTIONS).rows.tolist() == sorted(expected)
