"""Writing the files around a target's parts, and trying the whole's run.py as a user will."""

import shutil
import sys
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.files import link
from paritygate.pipeline._support.process.spawn import run_program
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.user_code.functions import import_roots, split_function
from paritygate.pipeline.bundle.write import write_whole_bundle
from paritygate.pipeline.devices.cpu import host_is_arm
from paritygate.pipeline.workflows.reference import difference
from paritygate.pipeline.workflows.results import JOIN, Converted, Exported
from paritygate.pipeline.workflows.whole.base import Outcome
from paritygate.pipeline.workflows.whole.joining import Spelling
from paritygate.schemas.bundle import WholeBundle

_SAME = 1e-3


def write_and_try_whole(
    model: Exported, converted: Converted, gated: Outcome, folder: Path, workspace: Workspace
) -> list[str]:
    """`folder` holds the parts' bundles already. Returns a warning if run.py does not repeat the gate's answer."""
    job, record = model.job, model.record
    assert job.join
    location, name = split_function(job.join)
    roots = [root for root in import_roots(job.join, job.code) if not root.is_absolute()]
    bundle = WholeBundle(
        join=f"{_module_name(Path(location)) if location.endswith('.py') else location}:{name}",
        roots=list(dict.fromkeys(root.as_posix() for root in roots)),
        parts={part: model.part(part).record.interface for part in job.parts},
        inputs=record.interface.inputs,
        outputs=[port.name for port in record.interface.outputs],
        texts=record.texts,
        sizes=model.whole.sizes(),
    )
    write_whole_bundle(converted.job.target, bundle, model.folder / JOIN, model.given.beside, folder)
    if any(converted.part(part).record.simulation for part in job.parts):
        return []
    if not (problem := _problem(model, converted, gated, folder, workspace.inside("bundle"))):
        return []
    return [
        f"The parts are right, but the run.py that joins them {problem}. It ships only with the project's small "
        "files that `join` imports or opens from Python, and without `env`."
    ]


def _module_name(path: Path) -> str:
    """With its packages, so that its relative imports work."""
    is_in_package = not path.is_absolute() and path.parent.parts and (path.parent / "__init__.py").exists()
    return ".".join(path.with_suffix("").parts) if is_in_package else path.stem


def _problem(model: Exported, converted: Converted, gated: Outcome, folder: Path, workspace: Workspace) -> str | None:
    scratch, record = workspace.scratch, model.record
    shutil.copytree(folder, scratch, dirs_exist_ok=True)
    for part in model.job.parts:
        for file in converted.part(part).files:
            link(file, scratch / part / file.name)
    np.savez(scratch / "sample.npz", **model.whole.stored[gated.plan.indices[0]])  # type: ignore[arg-type]
    threads = str(converted.backend.fixed_threads or workspace.threads)
    try:
        run_program(
            "run.py", [sys.executable, "run.py", "sample.npz", "--save", "got.npz", "--threads", threads], workspace
        )
    except ToolError:
        said = workspace.log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-1]
        return f"fails ({said.replace(str(scratch), '.')[:200]})"
    got = {name: one.item() if one.dtype.kind == "U" else one for name, one in np.load(scratch / "got.npz").items()}
    got = Spelling.of_ports(model.whole, record.interface.outputs, record.texts).arrays(got)
    return "gives another answer" if difference(gated.outputs[0], got, _SAME) and not host_is_arm() else None
