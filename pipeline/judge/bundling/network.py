"""Choosing a target's test vectors, writing its bundle, and trying the bundle's run.py as a user will."""

import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from paritygate.pipeline._support.arrays import Lazy, evenly, select
from paritygate.pipeline._support.files import fresh_folder, link
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.bundle.results import read_results
from paritygate.pipeline.bundle.texts import ShippedCpp
from paritygate.pipeline.bundle.vectors import Examples, Vectors, vector_kinds, vector_limits
from paritygate.pipeline.bundle.write import write_bundle, write_texts
from paritygate.pipeline.convert.built import Built
from paritygate.pipeline.convert.converted import Converted
from paritygate.pipeline.evaluate.engine import Evaluation
from paritygate.pipeline.evaluate.trials import Trial
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.runs import judge_run
from paritygate.pipeline.judge.bundling.cpp import write_and_try_cpp
from paritygate.pipeline.judge.bundling.description import describe_bundle
from paritygate.pipeline.judge.bundling.made_up_vectors import made_up_vectors
from paritygate.pipeline.judge.bundling.stream_vectors import choose_streams
from paritygate.pipeline.judge.gate import Gate
from paritygate.pipeline.places.cpu import host_is_arm
from paritygate.schemas.bundle import Bundle
from paritygate.schemas.jobs import TargetGateJob
from paritygate.schemas.limits import Limits
from paritygate.schemas.verdict import Cause, Run

VECTOR_COUNTS = (4, 8, 16)  # for each size: more only where fewer cannot be judged, and never more than the last
DRAWS = 6
_TOO_ALIKE = (
    f"The release has no test vectors, so `verify` checks only its hashes: no {VECTOR_COUNTS[-1]} samples "
    "or fewer pass on their own. Samples that differ more from each other would."
)
_NOT_AS_GATED = Cause(
    kind="unknown",
    message="run.py gives other outputs for the test vectors than the gate got from the same files.",
    fix="Try another `route`, or another runtime.",
)


def write_and_try_bundle(
    gate: Gate, job: TargetGateJob, built: Built, gated: Evaluation, folder: Path
) -> ShippedCpp | None:
    """Writes one network's bundle into `folder`, adds run.py's run to the gate's verdict, and returns its C++.

    `gated` holds the trials of its single calls, or for a model with `state`, of its streams.
    """
    converted = built.converted
    model, bundle, shipped = gate.model, describe_bundle(gate, job, converted), Examples([])
    write = partial(write_bundle, bundle, [] if model.is_part else model.given.assets)
    warnings = list[str]()
    if job.test_vectors == "made_up":
        shipped, warnings = made_up_vectors(job, converted, model, gated)
    tried = shipped
    if not shipped.vectors:
        tried, can_be_judged = _real_vectors(gate, gated.trials[0])
        if job.test_vectors is True:
            shipped, warnings = (tried, []) if can_be_judged else (shipped, [_TOO_ALIKE])
    workspace = gate.workspace.inside("bundle")
    to_try = write(tried, workspace.scratch)
    with ThreadPoolExecutor(1) as aside:  # the compiler leaves a core idle
        trying = aside.submit(_run_its_program, job, converted, to_try, gated.limits, workspace)
        bundle = write(shipped, fresh_folder(folder))
        cpp = write_and_try_cpp(gate, job, built, bundle, gated, folder)
    if run := trying.result():
        gate.verdict.runs.append(run)
        gate.verdict.causes += [] if run.passed else [_NOT_AS_GATED]
    write_texts(converted.job, bundle, converted.record.conditions, cpp, folder)
    gate.verdict.warnings += warnings
    return cpp


def _run_its_program(
    job: TargetGateJob, converted: Converted, bundle: Bundle, limits: Limits, workspace: Workspace
) -> Run | None:
    """Runs the run.py in the scratch folder on its vectors, where this computer can."""
    files = [link(file, workspace.scratch / file.name) for file in converted.files]
    runnable = replace(converted.runnable(converted.record.interface), files=files)
    if not (results := converted.backend.host.run_bundle(runnable, workspace)):
        return None
    stored, on_arm = Vectors.read(workspace.scratch, bundle), host_is_arm()
    outputs = read_results(results, bundle.tested.results, stored.expected)
    limits = vector_limits(bundle, (on_arm and job.arm_limits) or limits, on_arm)
    return stored.judge(vector_kinds(bundle, job.kinds), outputs, limits)


def _real_vectors(gate: Gate, gated: Trial) -> tuple[Examples, bool]:
    """A few of the user's samples, and whether they pass on their own. If not, they expect the target's outputs."""
    if (model := gate.model).job.state:
        streams, can_be_judged = choose_streams(gate.job, model, gated)
        return Examples(streams), can_be_judged
    picks = [(reference, _choose(reference, gated)) for reference in gate.references]
    references = [one.among(indices) if indices else _as_gated(one, gated) for one, indices in picks]
    vectors = [(one.size, model.samples.stored[at], one.outputs[at]) for one in references for at in one.indices]
    return Examples(vectors), all(indices for _, indices in picks)


def _choose(reference: Reference, gated: Trial) -> list[int] | None:
    """A few samples that pass on their own. Not all do, since so few give a coarser yardstick."""
    for draw in _draws(reference.positions_in(gated.indices)):
        indices = [gated.indices[position] for position in draw]
        alone = reference.among(indices)
        if not alone.refusal() and judge_run([alone], select(gated.outputs, draw), indices, gated.limits).passed:
            return indices
    return None


def _as_gated(reference: Reference, gated: Trial) -> Reference:
    """A few samples with the target's own outputs as their reference, which run.py must repeat."""
    position_of = {index: position for position, index in enumerate(gated.indices)}
    outputs = Lazy(range(len(reference.outputs)), lambda index: gated.outputs[position_of[index]])
    few = evenly([index for index in reference.indices if index in position_of], VECTOR_COUNTS[0])
    return Reference(outputs, few, reference.labels, reference.kinds, reference.size)


def _draws(positions: list[int]) -> Iterator[list[int]]:
    seeded = random.Random(0)
    for count in VECTOR_COUNTS:
        if count >= len(positions):
            yield positions
            return
        yield from (sorted(seeded.sample(positions, count)) for _ in range(DRAWS))
