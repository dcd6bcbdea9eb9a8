"""Whether releases' test vectors do their job: `python -m benchmarks.vectors [--arm] [RELEASE...]`.

With no folders it takes every release under PARITYGATE_BENCHMARKS. Each cell is what `verify` says: a correct device
should pass, and each fault should be caught. A fault is put into the shipped run.py's inputs or weights, and its
outputs go to `verify --outputs`, which has the widest limits. RKNN needs a board, so there the release's ONNX graph
stands in for one. `--arm` adds the emulator, at minutes for each target.
"""

import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from benchmarks.projects import WORK, run
from paritygate.pipeline.bundle.vectors import Vectors
from paritygate.pipeline.release.contents import read_manifest
from paritygate.pipeline.release.verify import verify_release
from paritygate.pipeline.runtime.streams import run_stream
from paritygate.pipeline.runtime.tensors import to_tensor
from paritygate.schemas.bundle import Bundle
from paritygate.schemas.manifest import Manifest

DAMAGED = 0.01  # the share of a weights file that is zeroed, in one run from its middle
CORRECT, FAULTS = ["correct", "correct on Arm"], ["swapped channels", "wrong layout", "damaged weights"]


def swapped(array: np.ndarray, layout: str | None) -> np.ndarray:
    axis = -1 if array.dtype == np.uint8 or layout == "nhwc" else -3
    return np.flip(array, axis) if layout and array.shape[axis] == 3 else array


def transposed(array: np.ndarray, layout: str | None) -> np.ndarray:
    """Channels first where they should be last, or the other way round. Any other matrix is transposed."""
    if layout:
        axes = (-1, -3) if array.dtype == np.uint8 or layout == "nhwc" else (-3, -1)
        return np.moveaxis(array, *axes).reshape(array.shape)
    return np.swapaxes(array, -1, -2).reshape(array.shape) if array.ndim > 1 and array.dtype.kind == "f" else array


def damage(values: np.ndarray) -> None:
    values[len(values) // 2 : len(values) // 2 + int(DAMAGED * len(values)) + 1] = 0


def through_run_py(folder: Path, bundle: Bundle, fault: str) -> bool:
    """Returns whether it ran. A damaged file that does not load is caught before `verify`."""
    if fault == "damaged weights":
        data = np.fromfile(weights := folder / bundle.files[-1], np.uint8)
        damage(data)
        data.tofile(weights)
    return not run(folder, sys.executable, "run.py", "--vectors", "results", check=False).returncode


def through_onnx(folder: Path, bundle: Bundle, fault: str, graph: Path, manifest: Manifest) -> bool:
    model = onnx.load(graph)
    if fault == "damaged weights":
        tensors = model.graph.initializer
        arrays = [numpy_helper.to_array(one) for one in tensors]
        joined = np.concatenate([one.ravel().astype(float) for one in arrays if one.dtype.kind == "f"])
        damage(joined)
        for tensor, array in zip(tensors, arrays, strict=True):
            if array.dtype.kind == "f":
                own, joined = np.split(joined, [array.size])
                tensor.CopyFrom(numpy_helper.from_array(own.astype(array.dtype).reshape(array.shape), tensor.name))
    session, ports = onnxruntime.InferenceSession(model.SerializeToString()), manifest.onnx
    taken = {one.name for one in session.get_inputs()}

    def step(inputs: dict) -> dict:
        fed = {one.name: to_tensor(inputs[one.name], one.model_dump()) for one in ports.inputs if one.name in taken}
        return dict(zip((one.name for one in ports.outputs), session.run(None, fed), strict=True))

    for number, inputs in enumerate(Vectors.read(folder, bundle).inputs):
        (results := folder / f"results/{number}").mkdir(parents=True)
        outputs = run_stream(step, inputs, bundle.state) if bundle.state else step(inputs)
        for place, one in enumerate(outputs.values()):
            one.astype("<f4").tofile(results / f"output_{place}.bin")
    return True


def change_inputs(folder: Path, bundle: Bundle, change: Callable, layouts: dict[str, str | None]) -> bool:
    """Returns whether that has changed anything."""
    is_changed = False
    for number, inputs in enumerate(Vectors.read(folder, bundle).inputs):
        for place, (name, array) in enumerate(inputs.items()):
            (new := change(array, layouts[name])).tofile(folder / f"vectors/{number}/input_{place}.bin")
            is_changed |= not np.array_equal(new, array)
    return is_changed


def said(release: Path, name: str, **how) -> tuple[bool, str]:
    """Whether it passes, and the share of its limit that the worst output's error uses."""
    with patch("paritygate.pipeline.release.verify.diagnose"):  # the causes are not measured here, and take minutes
        verdict = verify_release(release, only=name, **how).targets[name].verdict
    checks = [check for one in verdict.runs for output in one.outputs for check in output.checks]
    used = [check.value / check.limit for check in checks if check.name == "max_error"]
    failed = [] if verdict.passed else [check.name for check in checks if not check.passed] or ["structure"]
    return verdict.passed, ", ".join([f"{max(used):.2g}"] * bool(used) + failed[:1] * (max(used, default=0) <= 1))


def trial(release: Path, network: Manifest, name: str, case: str) -> tuple[bool, str] | None:
    """None where the case does not apply."""
    target = network.targets[name]
    place = (release / target.files[0]).parent
    bundle, needs_a_board = Bundle.model_validate_json((place / "model.json").read_bytes()), target.backend == "rknn"
    if not bundle.vectors or (needs_a_board and (case == "correct on Arm" or bundle.tested.tail != bundle.tail)):
        return None
    if case == "correct on Arm":
        return said(release, name, device="arm64")
    if case == "correct" and not needs_a_board:
        return said(release, name)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(place, Path(scratch, "copy")))
        change = {"swapped channels": swapped, "wrong layout": transposed}.get(case)
        if change and not change_inputs(folder, bundle, change, {one.name: one.layout for one in network.onnx.inputs}):
            return None
        graph = release / network.onnx.file, network
        if not (through_onnx(folder, bundle, case, *graph) if needs_a_board else through_run_py(folder, bundle, case)):
            return False, "crash"
        return said(release, name, outputs=folder / "results")


def main(arguments: list[str]) -> None:
    cases = [one for one in CORRECT + FAULTS if one != "correct on Arm" or "--arm" in arguments]
    releases = [Path(one) for one in arguments if one != "--arm"] or sorted(WORK.glob("*/artifacts/[!_]*/release"))
    print("In brackets: the error as a share of its limit, and any other check that decided.\n")
    print(f"| model | target | vectors | {' | '.join(cases)} |\n|" + "---|" * (len(cases) + 3))
    right, tried = Counter[str](), Counter[str]()
    for release in releases:
        for network in read_manifest(release).networks:
            for name, target in network.targets.items():
                cells = []
                for case in cases:
                    if result := trial(release.absolute(), network, name, case):
                        is_right = result[0] == (case in CORRECT)
                        words = ("**FAILS**", "passes") if case in CORRECT else ("**MISSED**", "caught")
                        right[case], tried[case] = right[case] + is_right, tried[case] + 1
                    cells.append(f"{words[is_right]} ({result[1]})" if result else "–")
                print(f"| {network.model} | {name} | {target.test_vectors} | {' | '.join(cells)} |", flush=True)
    print("\n" + "; ".join(f"{case}: {right[case]} of {tried[case]}" for case in cases) + ".")


if __name__ == "__main__":
    main(sys.argv[1:])
