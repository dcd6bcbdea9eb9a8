"""Holding a real device's latency and memory, and a model's size, to their limits."""

import re
from collections.abc import Iterable
from pathlib import Path

from paritygate.schemas.bundle import Runtime
from paritygate.schemas.limits import Limits
from paritygate.schemas.verdict import Cause, Check, Measured, Run

_SMALLER = {
    "fp32": "Use `precision: fp16` for about half the size, or `int8` for a quarter.",
    "fp16": "Use `precision: int8` for about half the size.",
}


def hold_to_limits(run: Run, measured: Measured, limits: Limits) -> list[Cause]:
    """Puts the figures and their checks into the run. It fails the run, and returns a cause, for each that is past."""
    run.measured, causes = measured, []
    for kind, name, value, limit, said in (
        ("latency", "max_latency_ms", measured.p95_ms, limits.max_latency_ms, "The 95th percentile is {:g} ms"),
        ("memory", "max_memory_mb", measured.peak_memory_mb, limits.max_memory_mb, "The process takes {:g} MB"),
    ):
        if limit is None:
            continue
        measured.checks.append(Check(name=name, value=value, limit=limit, passed=value <= limit))
        if value > limit:
            run.passed, message = False, f"{said.format(value)} on the device, limit {name}: {limit:g}."
            causes.append(Cause(kind=kind, message=message, fix="Try a lower precision, or a smaller input or model."))
    return causes


def size_causes(files: Iterable[Path], limit: float | None, precision: str) -> list[Cause]:
    """A cause if the files together take more than `limit` megabytes."""
    if limit is None or (size := sum(file.stat().st_size for file in files) / 1e6) <= limit:
        return []
    fix = _SMALLER.get(precision, "Use a smaller model, or raise the limit.")
    return [Cause(kind="size", message=f"The model takes {size:g} MB, limit max_size_mb: {limit:g}.", fix=fix)]


def version_warnings(run: Run, gated: Runtime) -> list[str]:
    """A warning if the device has another version of the runtime than the bundle states."""
    if not run.measured or _number(gated.version) == _number(found := run.measured.runtime_version):
        return []
    return [f"The device's runtime is {found}, and the bundle states {gated.package} {gated.version}."]


def _number(version: str) -> list[str]:
    """The first version number in the text. RKNN gives its driver's after its own."""
    return re.findall(r"\d+(?:\.\d+)+", version)[:1]
