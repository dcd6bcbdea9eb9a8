"""Writing a bundle's C++, but only once it has been compiled and held to the Python that was gated."""

import shutil
import traceback
from pathlib import Path

from paritygate.pipeline._support.arrays import Arrays, evenly
from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.files import link
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.bundle.selftest import expected_results
from paritygate.pipeline.bundle.texts import ShippedCpp
from paritygate.pipeline.bundle.vectors import VECTORS, Vectors
from paritygate.pipeline.convert.built import Built
from paritygate.pipeline.cpp.compiler import GET_ONE, host_compiler
from paritygate.pipeline.cpp.programs import failure, run
from paritygate.pipeline.cpp.project import FOLDER, Project, make_project
from paritygate.pipeline.cpp.replaying import compile_with_replay
from paritygate.pipeline.evaluate.engine import Evaluation
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.reference import saved_reference
from paritygate.pipeline.gate.runs import judge_run
from paritygate.pipeline.judge.bundling.cpp_cases import cases_for
from paritygate.pipeline.judge.bundling.cpp_steps import StepCheck
from paritygate.pipeline.judge.gate import Gate
from paritygate.pipeline.places.compiled import Compiled
from paritygate.schemas.bundle import Bundle
from paritygate.schemas.jobs import TargetGateJob
from paritygate.schemas.verdict import ABOUT_CPP, Cause

_YARDSTICK = 8  # samples
_NO_COMPILER = f"{ABOUT_CPP}there is no compiler to check it, so the release has no {FOLDER}/. {GET_ONE}"


def write_and_try_cpp(
    gate: Gate, job: TargetGateJob, built: Built, bundle: Bundle, gated: Evaluation, folder: Path
) -> ShippedCpp | None:
    """Adds cpp/ to the bundle in `folder`, and says in the verdict what has run. If it cannot, the verdict says why.

    C++ that differs is left out and blocks nothing, unless the target lists a device that runs it.
    """
    verdict, converted, workspace = gate.verdict, built.converted, gate.workspace.inside("cpp")
    places = list({one.place.name: one.place for one in gated.trials if isinstance(one.place, Compiled)}.values())
    try:
        selftest = expected_results(bundle, Vectors.read(folder, bundle), job.kinds, gated.limits, job.arm_limits)
        project = make_project(converted.job.target, bundle, converted.backend.templates, selftest)
        if not (compiler := host_compiler()):  # asked only now, since a compiler would not help C++ that cannot be made
            verdict.notes.append(_NO_COMPILER)
            return None
        samples = _check(project, compiler, gate, built, bundle, gated, folder, workspace)
        for place in places if bundle.vectors else ():
            _run_selftest(place, project, built, folder, workspace.inside(place.kind))
    except OSError:  # a full disk must not decide what a release holds
        raise
    except Exception as error:  # whatever is wrong with the C++, the model itself has passed
        said = f"The C++ for this model fails its check: {_reason(error, workspace).rstrip('.')}."
        if places:
            fix = f"Take {places[0].name} out of the target's devices to release it without the C++."
            verdict.causes.append(Cause(kind="cpp", message=said, fix=fix))
        else:
            verdict.warnings.append(f"{said} So the release has no {FOLDER}/. run.py and the README show the steps.")
        return None
    project.write(folder / FOLDER)
    shipped = ShippedCpp(project.names, samples, list(dict.fromkeys(place.summary for place in places)))
    verdict.notes.append(f"{ABOUT_CPP}{shipped.checked(converted.backend.name)}")
    return shipped


def _reason(error: Exception, workspace: Workspace) -> str:
    if isinstance(error, ToolError):
        return error.reason
    with workspace.log.open("a", encoding="utf-8") as log:
        traceback.print_exception(error, file=log)
    return f"paritygate raised {type(error).__name__}, and its log has the traceback"


def _check(
    project: Project,
    compiler: list[str],
    gate: Gate,
    built: Built,
    bundle: Bundle,
    gated: Evaluation,
    folder: Path,
    workspace: Workspace,
) -> int:
    """Checks all but the adapter, and returns the number of samples. It raises ToolError if a step differs."""
    program, trial = compile_with_replay(project, compiler, workspace), gated.trials[0]

    def are_tied(wanted: Arrays, got: Arrays) -> bool:
        """A tail that sorts or suppresses may decide a tie otherwise, by the last bit of an exponential."""
        others = [] if bundle.state else evenly(trial.outputs, _YARDSTICK)
        others = [one for one in others if all(one[name].ndim == own.ndim for name, own in wanted.items())]
        reference, limits = saved_reference([wanted, *others], gate.job.kinds), merged_limits("float_build")
        return bool(others) and judge_run([reference], [got, *others], reference.indices, limits).passed

    check = StepCheck(program, bundle, are_tied, workspace.inside("steps"))
    if not (count := sum(map(check.require_same, cases_for(built, bundle, trial)))):
        raise ToolError("it accepts none of the samples as files")
    if (done := run([program, "selftest", folder, "--without-network"], workspace)).returncode:
        raise ToolError(f"its selftest fails ({failure(done)})", workspace.log)
    return count


def _run_selftest(place: Compiled, project: Project, built: Built, folder: Path, workspace: Workspace) -> None:
    """Builds the very project that ships, with the real runtime, and runs its selftest there."""
    copy = workspace.scratch / "target"
    project.write(copy / FOLDER)
    shutil.copytree(folder / VECTORS, copy / VECTORS)
    for file in built.converted.files:
        link(file, copy / file.name)
    place.run_selftest(built.converted.runnable(built.converted.record.interface), copy, workspace)
