"""The time and size of each zoo model's targets on this CPU: against the vendor's converter alone, or in int8.

python -m benchmarks.inference [--int8] [--no-emulator] [MODEL...]

A time is the least CPU time of one call on one thread. The builds take turns, so other work disturbs them alike.
"""

import contextlib
import os
import sys
import time
from importlib.util import find_spec
from pathlib import Path

from benchmarks.projects import ENVIRONMENT, project, run
from benchmarks.zoo import MODELS, without_emulator
from paritygate import ParitygateError
from paritygate.pipeline._support.process.warm import keep_warm
from paritygate.pipeline._support.progress import quiet
from paritygate.pipeline.backends.adopting import Adoption, InputMismatch
from paritygate.pipeline.convert.built import converted_aside
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.runs import judge_run
from paritygate.pipeline.project.stored import stored_graphs, stored_target
from paritygate.pipeline.project.workspaces import stage_workspace
from paritygate.schemas.params import Quantize

ROUNDS, CHECKED = 20, 8
_MNNCONVERT = "import sys, _tools; _tools.mnnconvert(['mnnconvert', *sys.argv[1:]])"


def milliseconds(sessions, sample):
    times = [[] for _ in sessions]
    for _ in range(ROUNDS):
        for own, session in zip(times, sessions, strict=True):
            clock = ~session.child._process.pid << 3 | 2  # Linux's clock of that process's CPU time
            start = time.clock_gettime(clock)
            session.run(sample)
            own.append(1000 * (time.clock_gettime(clock) - start))
    return list(map(min, times))


def megabytes(files):
    return sum(file.stat().st_size for file in files) / 1e6


def by_the_vendor(backend, graph, folder):
    """In fp16, with the converter's defaults."""
    (folder / "model.onnx").symlink_to(graph.absolute())
    if backend == "ncnn":
        run(folder, Path(find_spec("pnnx").origin).with_name("pnnx"), "model.onnx", check=False)
        return [folder / "model.ncnn.param", folder / "model.ncnn.bin"]
    arguments = "-f", "ONNX", "--modelFile", "model.onnx", "--MNNModel", "model.mnn", "--fp16"
    run(folder, sys.executable, "-c", _MNNCONVERT, *arguments, check=False)
    return [folder / "model.mnn"]


def opened(converted, workspace):
    return converted.backend.open(converted.files, converted.record.interface, converted.job.arithmetic, workspace)


def against_the_vendor(ours, graphs, workspace):
    model, job = graphs.model, ours.job
    indices = model.samples.few(model.samples.gated(job.size), CHECKED)
    sample, size = model.samples.stored[indices[0]], megabytes(ours.files)
    for graph in graphs.simplified, graphs.exported:
        files = by_the_vendor(job.backend, graph.onnx, workspace.inside("vendor").scratch)
        adoption = Adoption(files[0], model.record.interface, sample, model.reference[indices[0]], workspace)
        with (
            contextlib.suppress(ParitygateError, InputMismatch, OSError),
            ours.backend.adopt(adoption, "fp16")() as theirs,
            opened(ours, workspace) as own,
        ):
            outputs = list(theirs.run_all(model.samples.stored, indices, "Checking"))
            if judge_run(model.references(job.kinds, job.size), outputs, indices, merged_limits("fp16")).passed:
                now, then = milliseconds([own, theirs], sample)
                return f"{now:.1f} ms, {now / then:.2f}× | {size:.1f} MB, {size / megabytes(files):.2f}×"
    return f"the vendor's is wrong, or does not convert | {size:.1f} MB"


def in_int8(ours, graphs, workspace):
    """Each default method's work against fp16's, as it is counted and as it is measured."""
    builds = {}
    for method in ours.backend.default_methods(ours.job):
        job = ours.job.model_copy(update={"precision": "int8", "quantize": Quantize(method=method)})
        builds[method] = converted_aside(job, graphs, workspace, {}).converted
    samples = graphs.model.samples
    largest = max(samples.gated(ours.job.size), key=lambda index: graphs.ranges.samples[index].work)
    with contextlib.ExitStack() as held:
        sessions = [held.enter_context(opened(one, workspace)) for one in [ours, *builds.values()]]
        in_fp16, *times = milliseconds(sessions, samples.stored[largest])
    return " | ".join(
        f"`{method}`: counted {one.record.cost.work_against_float:.2f}, measured {own / in_fp16:.2f}"
        for (method, one), own in zip(builds.items(), times, strict=True)
    )


def main(*arguments: str) -> None:
    os.environ.update(ENVIRONMENT | {"PARITYGATE_THREADS": "1"})
    keep_warm(os.getpid())
    measure = in_int8 if "--int8" in arguments else against_the_vendor
    for name in [one for one in arguments if not one.startswith("--")] or MODELS:
        folder = without_emulator(name) if "--no-emulator" in arguments else project(name)
        for target in f"{name}-ncnn", f"{name}-mnn":
            if run(folder, "dvc", "repro", f"convert@{target}", check=False).returncode:
                print(f"| {target} | does not convert | |", flush=True)
                continue
            with contextlib.chdir(folder), stage_workspace("benchmark") as workspace, quiet():
                print(f"| {target} | {measure(stored_target(target), stored_graphs(name), workspace)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
