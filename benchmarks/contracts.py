"""Converts each model of tests/tracing.py in fp32, and gives its release's run.py inputs that no sample showed.

python -m benchmarks.contracts [mnn,ncnn] [NAME...]

A release is `right` if it gives PyTorch's answer for each input that PyTorch takes, and refuses the others. It is
`narrowed` if it refuses some that PyTorch takes. It is `WRONG` if it crashes, or gives any other answer.
"""

import contextlib
import io
import sys
from collections import Counter

import paritygate
from benchmarks.projects import WORK
from tests.tracing import CORRECT, FAULTY, Case, on_one_input


def outcome(name: str, case: Case, backend: str) -> tuple[str, str]:
    (model, samples, unseen), out = case.made(), WORK / f"contract-{name}-{backend}"
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            result = paritygate.convert(model, samples, backend, precision="fp32", out=out, **case.settings)
    except paritygate.ParitygateError as error:
        return "blocked", " ".join(str(error).split())[:150]
    if not result.passed:
        return "blocked", " ".join(f"{one.kind}: {one.message[:130]}" for one in result.causes[:1])
    found = [on_one_input(model, inputs, out / backend) for inputs in unseen]
    worst = next(kind for kind in ("WRONG", "narrowed", "right") if kind in found)
    shapes = [
        list(next(iter(inputs.values())).shape) for inputs, kind in zip(unseen, found, strict=True) if kind == worst
    ]
    return worst, "" if worst == "right" else f"on {len(shapes)} of {len(unseen)} inputs, such as {shapes[0]}"


def main(backends: str = "mnn,ncnn", *names: str) -> None:
    for backend in backends.split(","):
        for title, cases in {"faulty": FAULTY, "correct": CORRECT}.items():
            count = Counter()
            for name in (name for name in cases if name in names or not names):
                kind, details = outcome(name, cases[name], backend)
                count[kind] += 1
                print(f"{name:31}{backend:6}{kind:10}{details}", flush=True)
            print(f"{backend}, {title} models: {dict(count)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
