"""Comparing a release with an earlier one. It needs only their folders."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Literal

from paritygate.pipeline._support.errors import ToolError, UserError, some
from paritygate.pipeline._support.process.workspace import Workspace, outside_workspace
from paritygate.pipeline.release.agreement import agreements
from paritygate.pipeline.release.changes import changes_between
from paritygate.pipeline.release.contents import read_manifest
from paritygate.pipeline.release.released import Released
from paritygate.pipeline.release.shared_inputs import InputSource, new_vectors, samples_at
from paritygate.schemas.cost import Cost
from paritygate.schemas.difference import Agreement, Change, DiffLimits, Figure, ReleaseDifference
from paritygate.schemas.manifest import Manifest
from paritygate.schemas.verdict import Cause, Metric, Verdict

NEGLIGIBLE_ERROR = 0.005  # below it, an error doubles or halves with the weights' rounding
NEGLIGIBLE_BYTES = 1024
_ROUNDING = 1e-9


def diff_releases(
    old: Path,
    new: Path,
    allowed: DiffLimits,
    device: str | None = None,
    samples: Path | InputSource | None = None,
    workspace: Workspace | None = None,
) -> ReleaseDifference:
    """Both run on `samples`, or else on the new one's test vectors. With `device`, their vectors are timed there."""
    before, after = read_manifest(old), read_manifest(new)
    changes, sides = list(changes_between(before, after)), (_models(before), _models(after))
    timings = [_timings(folder, device) for folder in (old, new)] if device else [{}, {}]
    with nullcontext(workspace) if workspace else outside_workspace("diff") as own:
        answers, notes = _answers(Released(old, before), Released(new, after), samples, allowed.min_agreement, own)
    targets = dict[str, list[Figure]]()
    for name in filter(sides[1].__contains__, sides[0]):
        (old_files, old_gate, old_cost), (new_files, new_gate, new_cost) = sides[0][name], sides[1][name]
        sizes = _size(old, old_files), _size(new, new_files)
        figures = [
            _held(
                Figure(name="size", unit="bytes", old=sizes[0], new=sizes[1]),
                "max_size_growth",
                allowed,
                NEGLIGIBLE_BYTES,
            ),
            *_costs(old_cost, new_cost),
            Figure(name="worst cosine", old=old_gate.worst_cosine, new=new_gate.worst_cosine),
            *_errors(old_gate, new_gate, allowed),
            *_metrics(old_gate.metrics, new_gate.metrics, allowed),
            _held(
                Figure(name="latency", unit="ms", old=timings[0].get(name), new=timings[1].get(name)),
                "max_latency_growth",
                allowed,
            ),
        ]
        targets[name] = [one for one in figures if (one.old, one.new) != (None, None)]
    if (before.calibration_sha256, before.labels_sha256) != (after.calibration_sha256, after.labels_sha256):
        notes.append("The two were gated on other samples or labels, so part of a change in a figure may be the set's.")
    causes = [
        *_regressions(targets, allowed),
        *_disagreements(answers),
        *([] if allowed.allow_breaking else _breaks(changes)),
    ]
    return ReleaseDifference(
        passed=not causes,
        causes=causes,
        model=after.model,
        changes=changes,
        targets=targets,
        answers=answers,
        notes=notes,
    )


def _answers(
    old: Released, new: Released, samples: Path | InputSource | None, limit: float | None, workspace: Workspace
) -> tuple[dict[str, list[Agreement]], list[str]]:
    """The agreement of each model that both have, and a note for each that could not be compared."""
    source = samples_at(samples, old, new, workspace) if isinstance(samples, Path) else samples or new_vectors
    before, after = _runnable(old), _runnable(new)
    answers, reasons = dict[str, list[Agreement]](), defaultdict[str, list[str]](list)
    for name in filter(after.__contains__, before):
        try:
            answers[name] = agreements(before[name], after[name], source, limit, workspace.inside("answers"))
        except (UserError, ToolError) as error:
            reasons[str(error).splitlines()[0].rstrip(".")].append(name)
    notes = [f"The answers of {some(names)} were not compared: {reason}." for reason, names in reasons.items()]
    if not any(answers.values()) and (limit or isinstance(samples, Path)):
        raise UserError("\n  ".join(["No answers could be compared.", *notes]))
    return answers, notes


def _runnable(release: Released) -> dict[str, Released]:
    """Each network's graph and targets, by their names in the comparison."""
    found = {}
    for part, manifest in (release.manifest.parts or {"": release.manifest}).items():
        found[f"onnx.parts.{part}" if part else "onnx"] = Released(release.folder, manifest)
        found |= {name: Released(release.folder, manifest, name) for name in manifest.targets}
    return found


def _costs(old: Cost | None, new: Cost | None) -> Iterator[Figure]:
    """No limit is held to these, since none of them is a time."""

    def figure(name: str, unit: Literal["bytes", "count", "score"], of: Callable[[Cost], float | None]) -> Figure:
        return Figure(name=name, unit=unit, old=of(old) if old else None, new=of(new) if new else None)

    yield figure("multiply-adds", "count", lambda cost: cost.multiply_adds)
    if any(one and one.int8_share for one in (old, new)):
        yield figure("share in int8", "score", lambda cost: cost.int8_share)
    yield figure("work against float", "score", lambda cost: cost.work_against_float)
    yield figure("peak activations", "bytes", lambda cost: cost.peak_activation_bytes)
    yield figure("NPU cycles", "count", lambda cost: cost.npu.cycles if cost.npu else None)
    yield figure("NPU memory traffic", "bytes", lambda cost: cost.npu.memory_traffic_bytes if cost.npu else None)


def _models(manifest: Manifest) -> dict[str, tuple[list[str], Verdict, Cost | None]]:
    graph = {"onnx": (manifest.graph_files, manifest.onnx.simplify_gate, None)}
    targets = (item for one in [manifest, *manifest.parts.values()] for item in one.targets.items())
    return graph | {name: (target.files, target.gate, target.cost) for name, target in targets}


def _size(folder: Path, files: Sequence[str]) -> int | None:
    """None where only the manifest was kept."""
    paths = [folder / file for file in files]
    return sum(path.stat().st_size for path in paths) if all(map(Path.is_file, paths)) else None


def _timings(folder: Path, device: str) -> dict[str, float]:
    from paritygate.pipeline.release.verify import verify_release

    results = verify_release(folder, device).targets
    runs = {name: one.verdict.runs[0] for name, one in results.items() if one.verdict and one.verdict.runs}
    if not (timings := {name: run.measured.median_ms for name, run in runs.items() if run.measured}):
        raise UserError(
            f"Nothing of {folder} was timed on {device}. Give ssh:HOST or adb, and a release that `verify` passes."
        )
    return timings


def _held(figure: Figure, limit: str, allowed: DiffLimits, floor: float = 0.0) -> Figure:
    """It is past its limit if it has grown by that share, and by more than `floor`."""
    if figure.old is not None and figure.new is not None:
        is_past = figure.new - figure.old > max(getattr(allowed, limit) * figure.old, floor)
        figure.limit = limit if is_past else None
    return figure


def _errors(old: Verdict, new: Verdict, allowed: DiffLimits) -> Iterator[Figure]:
    yield _held(Figure(name="error", old=old.error, new=new.error), "max_error_growth", allowed, NEGLIGIBLE_ERROR)
    before, after = (
        {
            run.name + ", streams" * (run.scope == "streams"): max(one.error for one in run.outputs)
            for run in gate.runs[1:]
            if run.outputs and run.name not in ("float_build", "test_vectors")
        }
        for gate in (old, new)
    )
    for name in before | after:
        figure = Figure(name=f"error ({name})", old=before.get(name), new=after.get(name))
        yield _held(figure, "max_error_growth", allowed, NEGLIGIBLE_ERROR)


def _metrics(old: list[Metric], new: list[Metric], allowed: DiffLimits) -> Iterator[Figure]:
    before, after = ({(one.output, one.size, one.name, one.against): one for one in side} for side in (old, new))
    for key in before | after:
        (output, size, name, against), was, now = key, before.get(key), after.get(key)
        title = f"{name} of {output}{f' at {size}' if size else ''}{', unlabelled' * (against == 'reference')}"
        figure = Figure(name=title, unit="score", old=was and was.candidate, new=now and now.candidate)
        if was and now:
            # Against each release's own reference, a drop is other near-ties unless it is beyond chance.
            chance = now.drop - now.drop_interval[0] if against == "reference" else 0
            is_past = was.candidate - now.candidate > max(allowed.max_metric_drop, chance) + _ROUNDING
            figure.limit = "max_metric_drop" if is_past else None
        yield figure


def _regressions(targets: dict[str, list[Figure]], allowed: DiffLimits) -> Iterator[Cause]:
    for name, figures in targets.items():
        for one in figures:
            if one.limit:
                flag = f"--{one.limit.replace('_', '-')}"
                yield Cause(
                    kind="regression",
                    message=f"{name}: {one.name} went from {one.old:,.8g} to {one.new:,.8g}, "
                    f"past {flag} {getattr(allowed, one.limit):g}.",
                    fix=f"Find its cause among the changes, or raise {flag} if it is meant.",
                )


def _disagreements(answers: dict[str, list[Agreement]]) -> Iterator[Cause]:
    for name, own in answers.items():
        for one in (one for one in own if not one.passed):
            yield Cause(
                kind="other_answers",
                message=f'{name}: "{one.output}" has {one.agreement:.1%} agreement on {one.inputs}, '
                f"below --min-agreement {one.limit:g}.",
                fix="If the answers are meant to change, as after training, lower --min-agreement.",
            )


def _breaks(changes: list[Change]) -> Iterator[Cause]:
    for one in changes:
        if one.breaking:
            yield Cause(
                kind="breaking_change",
                message=f"{one.key} went from {one.old or 'none'} to {one.new or 'none'}.",
                fix="Update the application with this release and pass --allow-breaking, or undo the change.",
            )
