"""Every graph repair, against the graph that it was given."""

import pkgutil
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paritygate.pipeline._support.arrays import write_samples
from paritygate.pipeline._support.files import write_json
from paritygate.pipeline.backends import BACKENDS, backend_named
from paritygate.pipeline.data.samples import INDEX_FILE, SAMPLES_FILE
from paritygate.pipeline.passes import lowerings, repairs
from paritygate.pipeline.passes.base import Example, GraphPass, assumed
from paritygate.pipeline.passes.folding import settle_graph
from paritygate.pipeline.passes.graphs import nodes, rewrite, scalar
from paritygate.pipeline.passes.proof import Proof, repair
from paritygate.pipeline.passes.registry import COMMON_LOWERINGS, LOWERINGS, REPAIRS, all_passes
from paritygate.pipeline.passes.repairs.many_axes import swaps
from paritygate.pipeline.passes.running import GraphRunner
from paritygate.schemas.ports import Port
from paritygate.schemas.records import RepairRequest, SampleEntry, SampleIndex
from tests.awkward import EXAMPLES, assert_same_meaning, draw


@pytest.mark.parametrize("key", EXAMPLES)
def test_a_pass_keeps_the_meaning_of_its_graph(key):
    name, graph_pass, example = EXAMPLES[key]
    model = settle_graph(example.model()) if name in LOWERINGS else example.model()
    assert graph_pass.apply(model)
    assert set(assumed(model)) <= set(graph_pass.conditions) and (assumed(model) or len(example.infinities) == 2)
    original, repaired = GraphRunner(example.model()), GraphRunner(model)
    for inputs in (draw(example, seed) for seed in range(36)):
        assert_same_meaning(original.run(inputs), repaired.run(inputs), inputs)


def test_every_pass_is_listed_and_has_an_example_and_a_backend():
    assert {module.name for module in pkgutil.iter_modules(repairs.__path__)} == set(REPAIRS) - set(LOWERINGS)
    assert {module.name for module in pkgutil.iter_modules(lowerings.__path__)} == set(LOWERINGS)
    assert all(one.examples for one in all_passes().values())
    assert {name for one in BACKENDS for name in backend_named(one).faults} | set(COMMON_LOWERINGS) == set(REPAIRS)


POOL = "(float[1,1,7,7] x) => (float[1,1,h,w] y) {{ y = AveragePool<ceil_mode=1, kernel_shape=[3,3], {}>(x) }}"


@pytest.mark.parametrize(
    ("name", "example"),
    [
        ("ceil_mode_pooling", Example(POOL.format("strides=[2,2], pads=[1,1,1,1], dilations=[2,2]"), opset=19)),
        ("ceil_mode_pooling", Example(POOL.format('strides=[3,3], auto_pad="SAME_UPPER", count_include_pad=1'))),
        ("arg_max", Example("(float[1,4] x) => (bool[1,1] y) { i = ArgMax<axis=1>(x) y = Cast<to=9>(i) }")),
        (
            "nan_guard",
            Example(
                "(float[1,4] x) => (float[1,4] y) { p = Softmax(x) n = IsNaN(p) y = Where(n, a, p) }", {"a": scalar(1)}
            ),
        ),
    ],
)
def test_a_pass_leaves_alone_what_it_would_change(name, example):
    assert not all_passes()[name].apply(example.model())


@given(st.lists(st.integers(1, 3), min_size=5, max_size=7), st.randoms())
def test_any_transpose_is_a_series_of_swaps(shape, random):
    order = random.sample(range(len(shape)), len(shape))
    moved = values = np.arange(np.prod(shape)).reshape(shape)
    for view in swaps(shape, order):
        moved = moved.reshape(view).swapaxes(1, 2)
    assert np.array_equal(moved.ravel(), values.transpose(order).ravel())


INVERSE = all_passes()["float_masks"].examples[0]


def multiplied_by_the_mask(model):
    """Right on any sample without a zero."""
    return rewrite(
        model, ["Where"], lambda node, edit: edit.add("Mul", edit.add("Cast", node.inputs[0], to=1), node.inputs[1])
    )


def proved(tmp_path, passes, samples):
    entries = [SampleEntry(label=f"s{n}", size=0, gated=True, calibrates=True) for n in range(len(samples))]
    ports = [Port(name="x", runtime_name="x", shape=[1, 8], dtype="float32")]
    write_samples(tmp_path / SAMPLES_FILE, samples)
    write_json(tmp_path / INDEX_FILE, SampleIndex(inputs=ports, sizes=[{}], entries=entries))
    request = RepairRequest.model_construct(
        destination=tmp_path / "repaired.onnx", samples=tmp_path, indices=list(range(len(samples))), kinds={}
    )
    return repair(INVERSE.model, passes, partial(Proof, request=request, threads=1))


def test_a_build_leaves_out_the_one_pass_that_changes_the_model(tmp_path):
    def as_less(model):
        return rewrite(model, ["Greater"], lambda node, edit: edit.add("Less", *reversed(node.inputs)))

    edits = {"broken": lambda model: 1 / 0, "correct": as_less, "careless": multiplied_by_the_mask}
    passes = {name: GraphPass("", ["Div"], edit, []) for name, edit in edits.items()}
    samples = [draw(INVERSE, seed, awkward=False) for seed in range(8)]
    assert proved(tmp_path, passes, samples)[1] == ["correct", "careless"]

    samples[5]["x"][0, 3] = 0
    model, applied, left_out = proved(tmp_path, passes, samples)
    assert applied == ["correct"] and any(nodes(model, "Where")) and any(nodes(model, "Less"))
    assert left_out == {
        "broken": "it failed on this graph (ZeroDivisionError)",
        "careless": 'output "y" is NaN or infinite on s5',
    }
