"""Giving a verdict what the probes have shown: the contract, why it is narrower than the model, and what blocks it."""

from collections.abc import Iterator, Sequence
from functools import partial

from paritygate.pipeline.convert.built import Built
from paritygate.pipeline.data.ports import describe_size
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.evaluate.engine import Evaluation
from paritygate.pipeline.judge.gate import Gate
from paritygate.pipeline.places.host import Host, Screen
from paritygate.pipeline.probes.contract import contract_of
from paritygate.pipeline.probes.rounds import probe_build
from paritygate.schemas.jobs import ALONE
from paritygate.schemas.params import Size
from paritygate.schemas.probes import Probed


def add_probes(gate: Gate, probed: Probed, gated: Sequence[int], size: Size | None = None) -> None:
    """`gated` are the samples that the gate has passed."""
    verdict = gate.verdict
    verdict.probes, verdict.causes = probed.count, verdict.causes + probed.causes
    if not probed.causes:
        verdict.accepts = contract_of(gate.model, probed, gated, size)
        verdict.warnings += [
            f"{one.message} So run.py refuses such inputs. To accept more (not tried): {one.fix}"
            for one in [*probed.narrowed, *probed.limited]
        ]


def probe_target(gate: Gate, built: Built, evaluation: Evaluation) -> None:
    """Probes the shipped files here and on the fp16 screen. A simulator's build was probed when it was made."""
    job, probed, network = built.converted.job, built.converted.record.probed, evaluation.model.networks[ALONE]
    is_probed = not built.converted.backend.runs_on_cpu or job.precision == built.converted.backend.float_precision
    for trial in () if is_probed else evaluation.trials:
        if isinstance(trial.place, Host | Screen) and trial.run.passed and not probed.causes:
            subject = f"The {job.precision} build" + f" on {trial.place.describe()}" * trial.is_estimate
            opener = partial(network.open, trial.place, gate.workspace)
            probed = probe_build(gate.model, job.size, probed, opener, subject, trial.limits, job.kinds, gate.workspace)
    add_probes(gate, probed, evaluation.indices, job.size)


def unfit_samples(samples: Samples, size: Size | None) -> Iterator[str]:
    """Warnings that count the samples which a target of that size leaves out, or takes only in part."""
    entries, own = samples.index.entries, samples.gated(size)

    def labels(indices: Sequence[int]) -> set[str]:
        return {one.label for index in indices for one in entries[index].members}

    count, takes = len(labels(samples.gated())), describe_size(size or {}) or "its inputs' shapes"
    if left_out := count - len(labels(own)):
        yield (
            f"{left_out} of {count} samples are not gated, since they do not fit {takes}. run.py refuses such inputs. "
            "Give them a target of their own, or choose a `size` that holds them all."
        )
    if cut := len(labels([index for index in own if entries[index].is_cut])):
        yield f"{cut} of {count} samples were cut to fit {takes}. run.py cuts no such input, and refuses it."
