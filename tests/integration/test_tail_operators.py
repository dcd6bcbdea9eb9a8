"""The operators of a cut model's tail, in numpy and in C++, against the expected outputs of ONNX's own node tests."""

import itertools
import os
import warnings
from contextlib import suppress
from functools import cache

import numpy as np
import onnx_ir as ir
from onnx.backend.test.case.node import collect_testcases

from paritygate.pipeline.cpp.programs import read_tensors, run, write_tensors
from paritygate.pipeline.cpp.replaying import compile_with_replay
from paritygate.pipeline.cpp.tail import NoOperator, tail_code
from paritygate.pipeline.passes.cutting import _step, is_computable
from paritygate.pipeline.runtime.tail import TAIL_OPERATORS
from paritygate.schemas.ports import Tail
from tests.cpp import STRICT, described, port, project_of, workspace_in

TYPES = ("float32", "int64", "int32", "bool")
IN_CPP = int(os.environ.get("PARITYGATE_TEST_CASES", 2))  # for each operator, since all take a minute to compile


def is_plain(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype.name in TYPES and value.size


@cache
def node_tests():
    """Each test's name, its step, its inputs by name, and the expected outputs."""
    found = []
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for test in collect_testcases(None):
            if test.model and len(test.model.graph.node) == 1 and test.model.graph.node[0].op_type in TAIL_OPERATORS:
                (given, expected), graph = test.data_sets[0], ir.from_proto(test.model).graph
                if is_computable(graph[0]) and all(map(is_plain, [*given, *expected])):
                    values = dict(zip((one.name for one in graph.inputs), map(np.asarray, given), strict=True))
                    found.append((test.name, _step(graph[0]), values, expected))
    return found


def is_right(got, expected):
    return np.shape(got) == expected.shape and np.allclose(got, expected, 1e-4, 1e-5, equal_nan=True)


def test_each_operator_gives_what_the_standard_expects():
    wrong = []
    for name, step, values, expected in node_tests():
        with np.errstate(all="ignore"):
            got = TAIL_OPERATORS[step.op](*map(values.get, step.inputs), **step.settings)
        wrong += [name] * (not all(map(is_right, got if isinstance(got, list) else [got], expected)))
    assert not wrong
    assert set(TAIL_OPERATORS) - {one[1].op for one in node_tests()} <= {"Cast"}  # its tests hold no arrays


def test_so_does_each_in_cpp(tmp_path):
    given, steps, expected = {}, [], {}
    for _, tests in itertools.groupby(sorted(node_tests(), key=lambda one: one[1].op), lambda one: one[1].op):
        for name, step, values, outputs in (own := list(tests))[:: -(-len(own) // IN_CPP)]:
            with suppress(NoOperator):
                tail_code(
                    Tail(inputs=dict.fromkeys(values, "float32"), constants={}, steps=[step], outputs=[]), [*values]
                )
                sides = {
                    side: [one and f"{name}.{one}" for one in getattr(step, side)] for side in ("inputs", "outputs")
                }
                steps.append(step.model_copy(update=sides))
                given |= {f"{name}.{key}": one for key, one in values.items()}
                expected |= dict(zip(sides["outputs"], outputs, strict=False))
    assert set(TAIL_OPERATORS) - {step.op for step in steps} == {"Cast", "Det", "Unique"}
    plain = port("x", [1])
    outputs = [plain.model_copy(update={"name": name, "shape": list(one.shape)}) for name, one in given.items()]
    results = [plain.model_copy(update={"name": name}) for name in expected]
    tail = Tail(
        inputs={name: one.dtype.name for name, one in given.items()}, constants={}, steps=steps, outputs=results
    )
    workspace = workspace_in(tmp_path)
    program = compile_with_replay(project_of(described([plain], outputs, tail=tail)), STRICT, workspace)
    write_tensors(tmp_path / "replayed.npy", given.values())
    np.save(tmp_path / "x.npy", np.zeros(1, np.float32))
    done = run([program, "predict", tmp_path, tmp_path / "x.npy", "--save", tmp_path / "got.npy"], workspace)
    assert not done.returncode, done.stderr
    got = dict(zip(expected, read_tensors(tmp_path / "got.npy"), strict=True))
    assert [name for name, one in expected.items() if not is_right(got[name], one)] == []
