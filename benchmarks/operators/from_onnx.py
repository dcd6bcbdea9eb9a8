"""One case for each operator in ONNX's node tests that an inference network could hold."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import onnx
import onnxruntime

from benchmarks.operators.cases import Case, drawn_like, is_sizable, is_usable, seeded

_EXCLUDED = re.compile(
    "Random|Bernoulli|Dropout|Loss|Quantize|QLinear|Integer|Det$|^Bit|Sequence(?!$)|Optional|Loop|Scan"
)
_WEIGHTED = re.compile("Conv(?!.*State)|Gemm|Norm|LSTM|GRU|RNN|PRelu|Resize|Upsample|STFT|OneHot|Clip")
_INDEXED = re.compile("Gather|Scatter(Elements|ND)|Where")


def node_cases(wanted: Callable[[str], bool]) -> Iterator[Case]:
    from onnx.backend.test.case.node import collect_testcases

    by_operator = defaultdict(list)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        tests = collect_testcases(None)
    for test in tests:
        if (
            test.model
            and len(nodes := test.model.graph.node) == 1
            and not nodes[0].domain
            and "expanded" not in test.name
        ):
            by_operator[nodes[0].op_type].append(test)
    for operator, tests in sorted(by_operator.items()):
        if not _EXCLUDED.search(operator) and wanted(f"ONNX.{operator}"):
            tests.sort(key=lambda test: test.name)
            cases = (_case(operator, tests[number]) for number in seeded(operator).permutation(len(tests)))
            if case := next(filter(None, cases), None):
                yield case


def _case(operator: str, test) -> Case | None:
    """Inputs that only set the operator up, and weights, become constants. ONNX Runtime gives the expected outputs."""
    model, given = onnx.ModelProto.FromString(test.model.SerializeToString()), test.data_sets[0][0]
    if not all(isinstance(one, np.ndarray | np.generic) for one in given):
        return None
    varies = {
        port.name: is_sizable(one.shape)
        and (one.dtype == np.float32 or (one.dtype in (np.int64, bool) and bool(_INDEXED.match(operator))))
        and not (position and _WEIGHTED.search(operator))
        for position, (port, one) in enumerate(zip(model.graph.input, given, strict=True))
    }
    arrays = dict(zip(varies, map(np.asarray, given), strict=True))
    fed = [port for port in model.graph.input if varies[port.name]]
    if not any(arrays[port.name].dtype == np.float32 for port in fed):
        return None
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(arrays[name], name) for name in varies if not varies[name]
    )
    del model.graph.input[:]
    model.graph.input.extend(fed)
    model.ir_version = max(model.ir_version, 4)
    names = [port.name for port in model.graph.input]
    samples, options = drawn_like([arrays[name] for name in names], operator), onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        expected = [session.run(None, dict(zip(names, sample, strict=True))) for sample in samples]
        return Case("ONNX", operator, model, samples, expected) if is_usable(expected) else None
    except Exception:  # it lacks the newest operators, and has a class for each of its codes
        return None
