"""Each fp16 hazard of tests/hazards.py on three runtimes. A release is then run on the emulator, on other samples.

python -m benchmarks.hazards [ncnn,mnn,rknn] [NAME...]
"""

import contextlib
import io
import sys
from collections import Counter

import numpy as np

import paritygate
from benchmarks.projects import WORK
from tests.hazards import HAZARDS, Hazard, samples_of
from tests.phone import on_a_phone

SAMPLES = 24


def outcome(name: str, backend: str) -> tuple[str, str]:
    model, samples = Hazard(name).eval().requires_grad_(False), samples_of(name, 2 * SAMPLES)
    chip = {"platform": "rk3588", "timeout": 60} if backend == "rknn" else {}
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            result = paritygate.convert(
                model, samples[:SAMPLES], backend, out=WORK / f"hazard-{name}-{backend}", **chip
            )
    except paritygate.ToolError as error:
        return "does not convert", " ".join(str(error).split())[:200]
    if not result.manifest:
        return "blocked", f"{result.causes[0].kind} at {result.causes[0].node or result.causes[0].layer}"
    target = result.manifest.targets[backend]
    repairs = [one for one in target.repairs if one.startswith(("fp16_", "fp32_", "whole_", "native_"))]
    said = ", ".join(repairs) + (f" ({len(target.kept_in_fp32)})" if target.kept_in_fp32 else "")
    if backend == "rknn":
        return "repaired" if repairs else "correct", said
    expected = np.stack([model(*one).numpy() for one in samples[SAMPLES:]])
    got = np.stack(on_a_phone(result.release / backend, samples[SAMPLES:]))
    error = np.sqrt(np.mean((got - expected) ** 2)) / max(expected.std(0).mean(), 0.1 * np.abs(expected).mean())
    return "WRONG" if not error < 0.1 else "repaired" if repairs else "correct", f"{said} error {error:.2g}"


def main(backends: str = "ncnn,mnn,rknn", *names: str) -> None:
    counts = {backend: Counter() for backend in backends.split(",")}
    for name in names or HAZARDS:
        for backend, count in counts.items():
            kind, details = outcome(name, backend)
            count[kind] += 1
            print(f"{name:22}{backend:6}{kind:10}{details}", flush=True)
    for backend, count in counts.items():
        print(f"{backend}: {dict(count)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
