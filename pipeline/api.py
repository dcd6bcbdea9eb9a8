"""paritygate from Python: `convert`, `compare` and `verify`. They need no project, git or DVC."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, get_args

from paritygate.pipeline._support.errors import ToolError, UserError, choose_from, some
from paritygate.pipeline._support.process.warm import keep_warm
from paritygate.pipeline._support.progress import say
from paritygate.pipeline._support.text import printable
from paritygate.pipeline._support.validation import validated
from paritygate.pipeline._support.versions import installed_version
from paritygate.pipeline.judge.compare import compare_outputs
from paritygate.pipeline.project.current import staleness
from paritygate.pipeline.release.assemble import write_release
from paritygate.pipeline.release.folder import destination
from paritygate.pipeline.release.inputs import Inputs
from paritygate.pipeline.release.verify import verify_release
from paritygate.pipeline.report.pages import render_page
from paritygate.pipeline.report.results import ComparisonResult, ConversionResult, VerificationResult
from paritygate.pipeline.report.states import GateState
from paritygate.pipeline.standalone.arguments import as_path, expanded, outputs_by_sample, require_type
from paritygate.pipeline.standalone.run import ModelRun
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Output, Precision
from paritygate.schemas.records import Sources

if TYPE_CHECKING:
    import torch


AnyPath = str | os.PathLike[str]
_LOG_LINES = 15


def convert(
    module: "torch.nn.Module | torch.export.ExportedProgram | AnyPath",
    samples: AnyPath | Iterable[Any],
    backend: str = "ncnn",
    precision: Precision = "fp16",
    out: AnyPath = "release",
    **settings: Any,
) -> ConversionResult:
    """Converts a model, gates every step against PyTorch, and writes a release only if all of them pass.

    Args:
        module: The model. A copy is converted, in eval mode; the module itself is not changed. A path is taken as a
            checkpoint of any form, and may need `build`.
        samples: 20 or more real inputs: a tensor, tuple or dict for each call of the module. Or a path, in any of the
            forms that `calibration` takes.
        backend: "ncnn", "mnn" or "rknn". The last needs the chip too, as in `platform="rk3588"`.
        precision: "fp32", "fp16", "int8", or on MNN "int8-weights" or "int4-weights".
        out: The release's folder. It must be new, be empty, or hold an earlier release, which stays if a gate fails.
        **settings: Any key of a model, of a target or of `tools`, as docs/settings.md lists them. `inputs` is worked
            out from the samples where it is not given. `name` names the model, and `targets={NAME: {KEY: VALUE}}`
            makes several targets, each over the other keywords.

    Returns:
        The verdicts. A failed gate is a result whose `passed` is false, and whose `causes` say why.

    Raises:
        UserError: The module, the samples or a setting is wrong.
        ToolError: A converter or runtime is missing, or cannot convert the model at all.
    """
    module, samples = expanded("module", module), expanded("samples", samples)
    for name, given in {"samples": samples, "validation": settings.get("validation")}.items():
        if getattr(given, "shape", None) == ():
            raise UserError(f"{name} is a single number. Give a path, or a list with a tensor, tuple or dict per call.")
    keywords = {"backend": backend, "precision": precision, **settings}
    with _disk_errors(), destination(as_path("out", out)) as folder:
        keep_warm(os.getpid())
        installed_version.cache_clear()  # a notebook may have installed another since its last call
        run = ModelRun(module, samples, keywords, folder.work)
        try:
            run.run()
        except ToolError as error:  # the log goes with the folder, so its end goes with the error
            ending = run.log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-_LOG_LINES:]
            shown = "".join(f"\n    {printable(line[:200])}" for line in ending)
            raise ToolError(f"{error.reason}\n  The log ends:{shown}" if shown else error.reason) from None
        names = ["export", "simplify", *run.jobs.convert]
        gates = [GateState(name, verdict) for name, verdict in itertools.zip_longest(names, run.verdicts)]
        report = render_page(run.jobs.release.model, gates, lambda: run.graphs.model.samples)
        if failed := [verdict.subject for verdict in run.verdicts if not verdict.passed]:
            say(f"  Nothing is released: {some(failed)} failed its gate. Print the result to see why.")
            return ConversionResult(run.verdicts, report, None, None)
        inputs, (export_gate, simplify_gate) = Inputs(run.jobs, [Sources(), run.sources]), run.verdicts[:2]
        manifest = write_release(inputs, run.graphs, export_gate, simplify_gate, run.targets, folder.work / "release")
        folder.install(folder.work / "release")
    return ConversionResult(run.verdicts, report, folder.out, manifest)


def compare(
    reference: Mapping[str, Any] | AnyPath,
    candidate: Mapping[str, Any] | AnyPath,
    precision: Precision = "fp16",
    *,
    outputs: Mapping[str, Mapping[str, Any]] | None = None,
    gate: Mapping[str, Any] | None = None,
) -> ComparisonResult:
    """Runs the gate on outputs that were computed elsewhere. It needs no torch.

    Args:
        reference: An array or tensor for each output, with the sample as axis 0, or a list with an array for each
            sample, whose lengths may vary. Or the path of a .npz file.
        candidate: The converted model's outputs for the same samples, in the same form.
        precision: What the candidate claims to be. It selects the default limits.
        outputs: Kinds, to compare decisions too, as in `{"logits": {"kind": "classes"}}`.
        gate: Limits in place of the defaults, as in `{"min_cosine": 0.999}`.

    Returns:
        A `Verdict`. Where the samples could not show a fault, it has not passed, and `refused` says why.

    Raises:
        UserError: The arrays or a setting are wrong.
    """
    if str(precision) not in (known := get_args(Precision)):
        raise UserError(f"precision: there is no {precision!r}. {choose_from(str(precision), known)}")
    require_type("outputs", outputs, Mapping | None, 'a dict, as in {"logits": {"kind": "classes"}}')
    require_type("gate", gate, Mapping | Limits | None, 'a dict, as in {"min_cosine": 0.999}')
    kinds = {str(name): validated(f"outputs.{name}.", Output, one) for name, one in (outputs or {}).items()}
    expected, got = outputs_by_sample("reference", reference), outputs_by_sample("candidate", candidate)
    with _disk_errors():
        verdict = compare_outputs(expected, got, "candidate", precision, kinds, validated("gate.", Limits, gate or {}))
    return ComparisonResult(**dict(verdict))


def verify(
    release: AnyPath,
    *,
    device: str = "cpu",
    current: bool = False,
    target: str | None = None,
    outputs: AnyPath | None = None,
) -> VerificationResult:
    """Checks a release's files against its manifest, and reruns its test vectors. It needs no torch.

    Args:
        release: The folder that holds manifest.json.
        device: Where to run: "cpu", "arm64", "ssh:HOST", "vulkan", "opencl", "board" or "board:ID".
        current: For a project's release: it must also match the project's inputs today.
        target: Run only this target's vectors.
        outputs: A folder of what another device wrote for the vectors, to judge instead.

    Returns:
        The result for the files, and for each target. A changed file is a result whose `passed` is false.

    Raises:
        UserError: The folder is no release, or it has no such target or device.
        ToolError: Nothing could run on the device that was asked for.
    """
    require_type("device", device, str, 'a name such as "cpu"')
    require_type("target", target, str | None, "a target's name")
    folder, results = as_path("release", release), None if outputs is None else as_path("outputs", outputs)
    with _disk_errors():
        verification = verify_release(folder, device, target, results, staleness if current else None)
    return VerificationResult(**dict(verification))


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:  # no fault of the disk's: it may come from the caller's own iterable of samples
        raise
    except OSError as error:
        raise ToolError(
            f"{error}\n  Check the free space and permissions there and in the temporary folder, which TMPDIR sets."
        ) from error
