"""Whether a release is what `dvc repro` would make of its project today."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from paritygate.pipeline._support.errors import some
from paritygate.pipeline.project.dvc_graph import outputs_due
from paritygate.pipeline.project.layout import PARAMS, ModelPaths
from paritygate.pipeline.project.settings.load import load_params
from paritygate.pipeline.project.settings.plan import Planner
from paritygate.pipeline.project.sources.freshness import first_among, recorded_sources
from paritygate.pipeline.project.sources.state import current_state, differences
from paritygate.pipeline.project.stored import RERUN, read_verdict
from paritygate.pipeline.release.inputs import Inputs
from paritygate.schemas.manifest import Manifest
from paritygate.schemas.records import Sources
from paritygate.schemas.verdict import Cause


def staleness(folder: Path, manifest: Manifest) -> Cause | None:
    """Why the release in `folder` is out of date, if it is. The project is the one here, or the one around it."""
    home = next((one for one in [Path(), *folder.resolve().parents[2:3]] if (one / PARAMS).exists()), Path())
    with contextlib.chdir(home):
        reason = next(_reasons(Planner(load_params()), manifest), None)
    return Cause(kind="out_of_date", message=reason, fix=RERUN) if reason else None


def _reasons(planner: Planner, manifest: Manifest) -> Iterator[str]:
    if manifest.model not in planner.params.models:
        yield f"{PARAMS} no longer has the model {manifest.model}"
    jobs, stages, changed = planner.model_jobs(manifest.model), [], list[str]()
    for job in jobs.sources:
        recorded = recorded_sources(job)
        # With the release but not the artifacts at hand, the manifest says what was read.
        now = current_state(job, recorded or Sources(read=manifest.sources, packages=manifest.packages), planner.facts)
        changed += differences(recorded, now) if recorded else ()
        stages.append(now)
    if changed or Inputs(jobs, stages).digest != manifest.inputs_sha256:
        which = f": {some(list(dict.fromkeys(changed)), 3)}" if changed else ""
        yield f"the checkpoint, samples, labels, code, settings or tool versions have changed since this release{which}"
    paths = ModelPaths(manifest.model)
    for step in paths.export, paths.simplify, *map(paths.target, planner.targets[manifest.model]):
        if step.verdict.exists() and not read_verdict(step).passed:
            yield f"{step.folder} has failed its gate since this release"
    due = outputs_due(always_changed=False)
    if path := first_among((path for stage in stages for path in stage.paths()), due):
        yield f"{path} comes from a stage of yours that is due to run again"
