"""Which endings of a graph count as a detector's decoding, and that their tail computes the same."""

import io

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import torch
from torch import nn

from paritygate.pipeline.passes.cutting import tail_after
from paritygate.pipeline.passes.decoding import find_decoding
from paritygate.pipeline.passes.folding import settle_graph
from paritygate.pipeline.runtime.tail import run_tail
from paritygate.schemas.ports import Port

ANCHORS, BINS = torch.arange(64.0).reshape(1, 4, 16), torch.arange(2.0)
pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")


class Head(nn.Module):
    """Two layers, which give 8 and 3 values for each of 16 places, and then `ending`."""

    def __init__(self, ending):
        super().__init__()
        self.boxes, self.scores, self.ending = nn.Conv2d(3, 8, 1), nn.Conv2d(3, 3, 1), ending

    def forward(self, image):
        return self.ending(self.boxes(image).flatten(2), self.scores(image).flatten(2))


def dfl_by_convolution(boxes, scores):
    sides = nn.functional.conv2d(boxes.view(1, 2, 4, 16).softmax(1), BINS.view(1, 2, 1, 1))
    return torch.cat([sides[:, 0] + ANCHORS, scores.sigmoid()], 1)


def dfl_by_product(boxes, scores):
    return torch.cat([boxes.view(1, 4, 16, 2).softmax(3) @ BINS, scores.softmax(1)], 1)


def one_sigmoid_for_all(boxes, _):
    places, scores = boxes.sigmoid().split(4, 1)
    return torch.cat([places * 2 + ANCHORS, scores], 1)


def best_rows(boxes, scores):
    best, rows = scores.sigmoid().amax(1, keepdim=True).topk(5)
    return torch.cat([boxes.gather(2, rows.expand(1, 8, 5)), best], 1)


def priors(boxes, scores):
    return boxes[:, :4] * 0.1 + ANCHORS, scores.softmax(1)


def folded(model, image):
    torch.onnx.export(model, (image,), file := io.BytesIO(), dynamo=False, opset_version=17)
    return settle_graph(ir.from_proto(onnx.load_from_string(file.getvalue())))


@pytest.mark.parametrize("ending", [dfl_by_convolution, dfl_by_product, one_sigmoid_for_all, best_rows, priors])
def test_the_cut_is_right_after_the_last_layers(ending):
    torch.manual_seed(0)
    model, image = Head(ending).requires_grad_(False), torch.randn(1, 3, 4, 4)
    graph, layers = folded(model, image), {f"/{name}/Conv_output_0": one for name, one in model.named_children()}
    found, name = find_decoding(graph, has_detections=ending is priors), graph.graph.outputs[0].name
    assert set(found.cut) <= set(layers)
    tail = tail_after(graph, found.cut, [Port(name=name, runtime_name=name, shape=[], dtype="float32")])
    given = {one: layers[one](image).numpy() if one in layers else np.zeros(1) for one in tail.inputs}
    expected = model(image)[0] if ending is priors else model(image)
    np.testing.assert_allclose(run_tail(tail.model_dump(), given)[name], expected, atol=1e-5)


@pytest.mark.parametrize(
    "ending",
    [
        priors,
        lambda boxes, scores: (boxes.sigmoid(), scores),
        lambda boxes, scores: torch.cat([boxes.sigmoid(), scores.softmax(1)], 1),
        lambda boxes, scores: torch.cat([nn.functional.silu(boxes), scores], 1),
        lambda boxes, scores: torch.cat([boxes, scores.sigmoid()], 1) @ torch.ones(16, 16),
    ],
    ids=["no detector", "apart", "all scores", "no scores", "a layer follows"],
)
def test_other_endings_stay_in_the_file(ending):
    assert find_decoding(folded(Head(ending), torch.zeros(1, 3, 4, 4)), has_detections=False) is None
