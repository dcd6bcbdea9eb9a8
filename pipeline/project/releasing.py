"""Releasing one of the project's models: only from stages that are current and have passed, and whole or not at all."""

from contextlib import suppress

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.judge.target import Judged
from paritygate.pipeline.project.layout import ModelPaths
from paritygate.pipeline.project.receipts import require_current, require_passed
from paritygate.pipeline.project.replace import replace_release
from paritygate.pipeline.project.sources.freshness import require_unchanged
from paritygate.pipeline.project.sources.hash_cache import FileCache
from paritygate.pipeline.project.stored import read_verdict, stored_graphs, stored_jobs, stored_target
from paritygate.pipeline.release.assemble import write_release
from paritygate.pipeline.release.difference import diff_releases
from paritygate.pipeline.release.inputs import Inputs
from paritygate.pipeline.release.shared_inputs import gated_samples
from paritygate.schemas.difference import DiffLimits, ReleaseDifference
from paritygate.schemas.manifest import Manifest


def release_model(model: str, workspace: Workspace) -> tuple[Manifest, ReleaseDifference | None]:
    """Writes the release in the scratch folder, compares it with the earlier one, and puts it in that one's place."""
    paths, jobs, facts = ModelPaths(model), stored_jobs(model), FileCache()
    require_current(paths.calibrate.receipt)
    for step in paths.export, paths.simplify, *map(paths.target, jobs.convert):
        require_passed(step)
        require_current(step.receipt)
        require_current(step.gate_receipt)
    inputs = Inputs(jobs, [require_unchanged(job, facts) for job in jobs.sources])
    targets = [
        Judged(job, stored_target(name), read_verdict(paths.target(name)), paths.target(name).bundle)
        for name, job in jobs.gate_target.items()
    ]
    gates = read_verdict(paths.export), read_verdict(paths.simplify)
    graphs, staged = stored_graphs(model), workspace.scratch / "release"
    manifest = write_release(inputs, graphs, *gates, targets, staged)
    difference = None
    with suppress(UserError):  # there is no earlier one, or it is damaged
        difference = diff_releases(paths.release, staged, DiffLimits(), None, gated_samples(graphs.model), workspace)
    replace_release(staged, paths.release)
    return manifest, difference
