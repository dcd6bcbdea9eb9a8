"""A target's default test vectors: made-up inputs, its own outputs for them, and the limits for repeating those."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.errors import ToolError, UserError
from paritygate.pipeline.bundle.made_up_limits import made_up_limits
from paritygate.pipeline.bundle.vectors import Examples, Vectors
from paritygate.pipeline.convert.converted import Converted
from paritygate.pipeline.convert.made_up import (
    MadeUp,
    after_the_tail,
    choose_made_up,
    recorded_made_up,
    run_made_up,
)
from paritygate.pipeline.data.ports import is_dynamic
from paritygate.pipeline.evaluate.engine import Evaluation
from paritygate.pipeline.gate.arm_limits import arm_limits
from paritygate.pipeline.gate.limits import end_to_end_limits, limits_of
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.model.exported import Exported
from paritygate.schemas.bundle import MadeUpVectors
from paritygate.schemas.jobs import ALONE, TargetGateJob
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Output
from paritygate.schemas.ports import Interface
from paritygate.schemas.verdict import Run

COARSE = 0.6  # an allowed error from which swapped channels may pass
_REAL_ONES = "`test_vectors: true` ships a few of your samples instead."


def made_up_vectors(
    job: TargetGateJob, converted: Converted, model: Exported, gated: Evaluation
) -> tuple[Examples, list[str]]:
    """The vectors, and a warning if they show faults poorly or there are none."""
    try:
        chosen = choose_made_up(model, converted.job.size, gated.workspace)
        of_the_file = _own_outputs(converted, model, gated, chosen)
    except ToolError:  # the samples have passed, and a made-up input may be one that the model is not meant for
        chosen, of_the_file = [], []
    kept = [at for at, one in enumerate(of_the_file) if _are_numbers(one, chosen[at].reference)]
    kept = [at for at in kept if sum(chosen[other].size == chosen[at].size for other in kept) > 1]
    runs = [one.run for one in gated.deciding]
    ways = _ways(job, converted, model, runs, [chosen[at] for at in kept], [of_the_file[at] for at in kept])
    if not kept or not (examples := next(ways, None)):
        return Examples([]), [f"The model gives nothing for made-up inputs, so it has no test vectors. {_REAL_ONES}"]
    assert examples.made_up
    expected, widest = [one[2] for one in examples.vectors], examples.made_up.arm_limits or examples.made_up.limits
    if _is_constant(expected):
        return examples, [f"The model does not respond to made-up test vectors, so they show few faults. {_REAL_ONES}"]
    if (allowed := min(limits_of(widest, name)["max_error"] for name in expected[0])) >= COARSE:
        said = f"The build is noisy on made-up test vectors, so `verify` allows an error of {allowed:g}."
        return examples, [f"{said} {_REAL_ONES}"]
    return examples, []


def _ways(
    job: TargetGateJob,
    converted: Converted,
    model: Exported,
    runs: Sequence[Run],
    chosen: Sequence[MadeUp],
    of_the_file: list[Arrays],
) -> Iterator[Examples]:
    """The ways in which those outputs can be judged, the best first. `runs` are the gate's, on the real samples."""
    interface, state = converted.record.interface, model.job.state
    own = after_the_tail(of_the_file, model, interface.model_dump())
    inputs, sizes = [one.inputs for one in chosen], [one.size for one in chosen]

    def judged(expected: list[Arrays], got: list[Arrays], kinds: Mapping[str, Output], limits: Limits) -> Run | None:
        """None where the outputs are always empty, or do not read as their kinds."""
        for size in set(sizes):
            same = [one for one, its in zip(expected, sizes, strict=True) if its == size]
            if not all(any(one[name].size for one in same) for name in same[0]):
                return None
        with suppress(UserError):
            return Vectors(inputs, expected, sizes, state).judge(kinds, got, limits)
        return None

    def limits(of_real_samples: Limits, noise: Run | None, gated: Sequence[Run]) -> Limits:
        # The weights' rounding is in the expected outputs already, so int8's own limits would be needlessly wide.
        base = arm_limits("fp16") if noise and converted.job.precision not in ("fp32", "fp16") else of_real_samples
        return made_up_limits(end_to_end_limits(base) if state else base, noise, gated)

    # After NMS a detector that sees nothing shows no fault, and one that sees little has rows that come and go.
    skips_tail = bool(interface.tail) and not state and (_has_lists(interface) or _is_constant(own))
    for before_tail, has_kinds in [(True, False)] * skips_tail + [(False, True), (False, False)]:
        expected, kinds = of_the_file if before_tail else own, job.kinds if has_kinds else {}
        noise = None if before_tail else judged([one.reference for one in chosen], own, kinds, job.limits)
        noise = None if noise and noise.problems else noise
        stated = MadeUpVectors(
            limits=limits(job.limits, noise, runs[:1] if job.arm_limits else runs),
            arm_limits=job.arm_limits and limits(job.arm_limits, noise, runs),
            before_tail=before_tail,
            has_kinds=has_kinds,
        )
        if (itself := judged(expected, expected, kinds, stated.limits)) and itself.passed:
            yield Examples(list(zip(sizes, inputs, expected, strict=True)), stated)


def _has_lists(interface: Interface) -> bool:
    """Whether an output's length varies where no input's does."""
    inputs, outputs = (any(map(is_dynamic, ports)) for ports in (interface.inputs, interface.results))
    return outputs and not inputs


def _own_outputs(converted: Converted, model: Exported, gated: Evaluation, chosen: Sequence[MadeUp]) -> list[Arrays]:
    if (recorded := recorded_made_up(converted.folder, chosen)) is not None:
        return recorded
    with gated.model.networks[ALONE].on_host() as session:
        session.rebind(converted.record.interface)  # as run.py has it, without the application's own constants
        return run_made_up(session, model, chosen)


def _are_numbers(outputs: Arrays, reference: Arrays) -> bool:
    """An infinity counts only where the reference has some too, as in a mask."""
    has_masks = not all(np.isfinite(one).all() for one in reference.values())
    return not any((np.isnan(one) if has_masks else ~np.isfinite(one)).any() for one in outputs.values())


def _is_constant(outputs: Sequence[Arrays]) -> bool:
    if len({tuple(one.shape for one in sample.values()) for sample in outputs}) > 1:
        return False
    filled = [{name: one for name, one in sample.items() if one.size} for sample in outputs]
    profiles = Reference(filled, range(len(filled)), [""] * len(filled)).profiles
    return all(one.constant for one in profiles.values())
