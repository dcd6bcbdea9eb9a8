"""Choosing a target's test vectors, writing its bundle, and trying the bundle's run.py as a user will."""

import random
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from paritygate.pipeline._support.arrays import Lazy, evenly, select
from paritygate.pipeline._support.files import fresh_folder, link
from paritygate.pipeline.bundle.vectors import Vectors
from paritygate.pipeline.bundle.write import write_bundle
from paritygate.pipeline.devices.cpu import host_is_arm
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.runs import judge_run
from paritygate.pipeline.workflows.judge.stream_vectors import choose_streams
from paritygate.pipeline.workflows.judge.trial import Pass, Trial
from paritygate.pipeline.workflows.results import Converted
from paritygate.pipeline.workflows.whole.base import Findings
from paritygate.schemas.jobs import TargetGateJob
from paritygate.schemas.verdict import Cause

VECTOR_COUNTS = (4, 8, 16)  # for each size: more only where fewer cannot be judged, and never more than the last
DRAWS = 6
_NOT_AS_GATED = Cause(
    kind="unknown",
    message="run.py gives other outputs for the test vectors than the gate got from the same files.",
    fix="Try another `route`, or another runtime.",
)


def write_and_try_bundle(
    job: TargetGateJob, converted: Converted, trial: Trial, whole: Findings, folder: Path
) -> list[str]:
    """Writes the bundle into `folder`, adds run.py's pass to the trial or to the whole, and returns warnings."""
    built, model, gated, done = converted.job, trial.model, trial.passes[0], converted.record
    if whole.outcomes:
        vectors, can_be_judged = choose_streams(job, model, whole.outcomes[0])
    else:
        picks = [(reference, _choose(reference, gated)) for reference in trial.references]
        references = [one.among(indices) if indices else _as_gated(one, gated) for one, indices in picks]
        vectors = [
            (one.size, model.samples.stored[at], model.reference[at]) for one in references for at in one.indices
        ]
        can_be_judged = all(indices for _, indices in picks)
    about = model.samples.sizes(built.size), done.conditions, trial.labels.class_names, model.job.state
    write = partial(write_bundle, built, done.interface, *about, [] if model.is_part else model.given.beside)
    workspace = trial.workspace.inside("bundle")
    bundle = write(vectors, workspace.scratch)
    files = [link(file, workspace.scratch / file.name) for file in converted.files]
    runnable = replace(converted.runnable(done.interface), files=files)
    if results := converted.backend.gate_device.run_bundle(runnable, workspace):
        stored = Vectors.read(workspace.scratch, bundle)
        outputs, limits = (
            stored.read_results(results),
            job.arm_limits if host_is_arm() and job.arm_limits else gated.limits,
        )
        if whole.outcomes:
            run = stored.judge(job.kinds, outputs, limits)
            whole.outcomes.append(replace(whole.outcomes[0], run=run, notes=[]))
            whole.causes += [] if run.passed else [_NOT_AS_GATED]
        else:
            indices = [index for reference in references for index in reference.indices]
            run = judge_run(references, outputs, indices, limits, name="test_vectors")
            trial.passes.append(Pass(run, outputs, indices, limits, gated.precision, gated.reopen))
    write(vectors if job.test_vectors and can_be_judged else [], fresh_folder(folder))
    if can_be_judged or not job.test_vectors:
        return []
    return [
        f"The release has no test vectors, so `verify` checks only its hashes: no {VECTOR_COUNTS[-1]} samples "
        "or fewer pass on their own. Samples that differ more from each other would."
    ]


def _choose(reference: Reference, gated: Pass) -> list[int] | None:
    """A few samples that pass on their own. Not all do, since so few give a coarser yardstick."""
    for draw in _draws(reference.positions_in(gated.indices)):
        indices = [gated.indices[position] for position in draw]
        alone = reference.among(indices)
        if not alone.refusal() and judge_run([alone], select(gated.outputs, draw), indices, gated.limits).passed:
            return indices
    return None


def _as_gated(reference: Reference, gated: Pass) -> Reference:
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
