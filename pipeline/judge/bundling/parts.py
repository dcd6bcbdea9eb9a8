"""Writing the files around a target's parts, and trying the whole's run.py as a user will."""

import shutil
import sys
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.files import link, read_json
from paritygate.pipeline._support.process.spawn import run_program
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.bundle.write import write_parts_bundle
from paritygate.pipeline.convert.converted import Converted
from paritygate.pipeline.evaluate.trials import Trial
from paritygate.pipeline.model.exported import JOIN, Exported
from paritygate.pipeline.model.parts.join_files import JOIN_CODE
from paritygate.pipeline.model.parts.joiner import TextOutputs
from paritygate.pipeline.model.reference import difference
from paritygate.pipeline.places.cpu import host_is_arm
from paritygate.schemas.bundle import JoinCode, PartsBundle
from paritygate.schemas.contract import Contract
from paritygate.schemas.verdict import Cause

_SAME = 1e-3


def write_and_try_parts_bundle(
    model: Exported, converted: Converted, gated: Trial, folder: Path, workspace: Workspace
) -> list[Cause]:
    """`folder` holds the parts' bundles already. Returns a cause if run.py does not repeat the gate's answer."""
    job, record = model.job, model.record
    bundle = PartsBundle(
        **read_json(model.folder / JOIN_CODE, JoinCode).model_dump(),
        join_args=job.join_args,
        parts={part: model.part(part).record.interface for part in job.parts},
        inputs=record.interface.inputs,
        outputs=[port.name for port in record.interface.outputs],
        texts=record.texts,
        sizes=model.whole.sizes(),
        accepts=Contract(types={port.name: port.dtype for port in record.interface.inputs}),
    )
    write_parts_bundle(converted.job.target, bundle, model.folder / JOIN, model.given.assets, folder)
    if not converted.backend.runs_on_cpu:
        return []
    if not (problem := _problem(model, converted, gated, folder, workspace.inside("bundle"))):
        return []
    fix = (
        "List under `ship` every file that `join` reads, through native code such as cv2.imread too, and open them by "
        "paths within the project. Have it read no `env` variable, and draw no noise but from the global generators."
    )
    return [Cause(kind="join", message=f"The parts are right, but the run.py that joins them {problem}.", fix=fix)]


def _problem(model: Exported, converted: Converted, gated: Trial, folder: Path, workspace: Workspace) -> str | None:
    scratch, record = workspace.scratch, model.record
    shutil.copytree(folder, scratch, dirs_exist_ok=True)
    for part in model.job.parts:
        for file in converted.part(part).files:
            link(file, scratch / part / file.name)
    np.savez(scratch / "sample.npz", **model.whole.stored[gated.indices[0]])  # type: ignore[arg-type]
    threads = str(converted.backend.fixed_threads or workspace.threads)
    try:
        run_program(
            "run.py",
            [sys.executable, "run.py", "sample.npz", "--save", "got.npz", "--threads", threads, "--seed", "0"],
            workspace,
        )
    except ToolError:
        said = workspace.log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-1]
        return f"fails ({said.replace(str(scratch), '.')[:200]})"
    got = {name: one.item() if one.dtype.kind == "U" else one for name, one in np.load(scratch / "got.npz").items()}
    got = TextOutputs.of_ports(model.whole, record.interface.outputs, record.texts).arrays(got)
    return "gives another answer" if difference(gated.outputs[0], got, _SAME) and not host_is_arm() else None
