"""The numpy operators of a cut model's tail, against the expected outputs of ONNX's own node tests."""

import warnings

import numpy as np
import onnx_ir as ir
from onnx.backend.test.case.node import collect_testcases

from paritygate.pipeline.passes.cutting import _step, is_computable
from paritygate.pipeline.runtime.tail import TAIL_OPERATORS

TYPES = ("float32", "int64", "int32", "bool")


def is_plain(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype.name in TYPES and value.size


def test_each_operator_gives_what_the_standard_expects():
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        tests, seen, wrong = collect_testcases(None), set(), []
        for test in tests:
            if (
                not test.model
                or len(test.model.graph.node) > 1
                or test.model.graph.node[0].op_type not in TAIL_OPERATORS
            ):
                continue
            (given, expected), model = test.data_sets[0], ir.from_proto(test.model)
            if not is_computable(model.graph[0]) or not all(map(is_plain, [*given, *expected])):
                continue
            step, values = (
                _step(model.graph[0]),
                dict(zip((one.name for one in model.graph.inputs), given, strict=True)),
            )
            got = TAIL_OPERATORS[step.op](*(values.get(name) for name in step.inputs), **step.settings)
            seen.add(step.op)
            for ours, right in zip(got if isinstance(got, list) else [got], expected, strict=False):
                if np.shape(ours) != right.shape or not np.allclose(ours, right, 1e-4, 1e-5, equal_nan=True):
                    wrong.append(test.name)
    assert not wrong, sorted(set(wrong))
    assert set(TAIL_OPERATORS) - seen <= {"Cast"}  # its tests hold no arrays
