"""One round of probes on a graph or a build: sizes, the sizes that the user listed, and shorter masks."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.errors import some
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.data.ports import describe_size
from paritygate.pipeline.model.exported import ONNX, Exported
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.probes.domains import breadth, probe_sizes
from paritygate.pipeline.probes.inputs import ProbeInputs
from paritygate.pipeline.probes.prober import Loaded, Prober
from paritygate.pipeline.probes.search import narrow, only_gated
from paritygate.pipeline.probes.sums import tied
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Output, Size
from paritygate.schemas.probes import Probed
from paritygate.schemas.verdict import Cause

Explain = Callable[[Arrays, str], Cause | None]  # why a probe with that label fails


def probe(
    prober: Prober,
    start: Probed,
    subject: str,
    listed: Sequence[Size] = (),
    explain: Explain = lambda *_: None,
    is_thorough: bool = False,
) -> Probed:
    """What is left of `start` after the probes. `subject` names the candidate, and `listed` sizes must be right."""

    def cause(inputs: Arrays, label: str, fault: str, fix: str) -> Cause:
        own = explain(inputs, label) or Cause(kind="probe", message="", fix=fix)
        return own.model_copy(update={"message": f"{subject} is wrong on {label}: {fault}. {own.message}".strip()})

    def at_size(size: Size, fault: str) -> Cause:
        fix = "Give the target a `size`, with a target for each one that you need."
        return cause(prober.inputs.at(size), f"a probe of {describe_size(size)}", fault, fix)

    found, inputs, domain = start.model_copy(deep=True), prober.inputs, start.domain
    if not all(map(prober.holds, probe_sizes(domain) if domain.sums else ())) and not domain.is_tied:
        domain = found.domain = tied(domain)
        prober.forget()
    if domain.spans:
        found.domain = narrow(domain, prober.holds, is_thorough) if prober.holds(domain.base) else only_gated(domain)
    if found.domain != domain:
        found.narrowed += [at_size(*one) for one in prober.faults[:1]]
    found.causes += [at_size(size, fault) for size in listed if (fault := prober.fault_at(size))][:1]
    full = [name for name in inputs.full if name not in found.values]
    if full and (fault := prober.fault(inputs.shortened, is_like_samples=True)):
        fix = "Add samples with padding. If your application never pads, make that input a constant in `prepare`."
        about = cause(inputs.shortened(), f"a probe with a shorter {some(full)}", fault, fix)
        if all(name in inputs.constants for name in full):
            found.values |= {name: (inputs.constants[name],) * 2 for name in full}
            found.narrowed.append(about)
        else:
            found.causes.append(about)
    found.count = prober.count
    return found


def start_of_target(model: Exported, size: Size | None) -> Probed:
    """What a target may accept at most: that of the exported graph, or its one `size`."""
    probed = model.record.probed
    return Probed(values=probed.values) if size else probed.model_copy(update={"count": 0})


def probe_build(
    model: Exported,
    size: Size | None,
    start: Probed,
    opener: Callable[[], AbstractContextManager[Session[Any]]],
    subject: str,
    limits: Limits,
    kinds: Mapping[str, Output],
    workspace: Workspace,
) -> Probed:
    """Holds a build to the exported graph, which is right on all of `start`. Nothing loads unless a probe needs it."""
    inputs = ProbeInputs(model.samples, model.samples.gated(size))
    graph = partial(open_onnx, model.folder / ONNX, model.record.interface, workspace, optimize=True)
    with Loaded(graph) as source, Loaded(opener) as candidate:
        prober = Prober(inputs, size or start.domain.base, source, candidate, limits, kinds)
        return probe(prober, start, subject, [] if size else model.samples.index.without_samples)


def merit(probed: Probed) -> tuple[bool, int, float]:
    """The greater, the more it accepts."""
    return not probed.causes, -len(probed.values), breadth(probed.domain)
