"""Running a model of two releases on the same inputs, and measuring how far their answers agree."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from paritygate.pipeline._support.arrays import Arrays, Lazy, select, spread_over_time, write_samples
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.files import sha256
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.gate.judge import judge
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.release.released import Released
from paritygate.pipeline.release.shared_inputs import InputSource, SharedInputs
from paritygate.pipeline.runtime.streams import run_stream
from paritygate.schemas.difference import Agreement
from paritygate.schemas.params import Output
from paritygate.schemas.ports import Interface
from paritygate.schemas.verdict import OutputFigures

ALIKE = 0.5  # an error: correct int8 builds stay below it, and unrelated outputs give 1.4
ON_SAMPLES, ON_VECTORS = 0.9, 0.5  # the default limits; of four vectors, one near-tie is a quarter
MOST_STEPS = 512


def agreements(
    old: Released, new: Released, source: InputSource, limit: float | None, workspace: Workspace
) -> list[Agreement]:
    """One for each output and size. It raises UserError or ToolError, with the reason, if they cannot be compared."""
    if not old.runs_here or not new.runs_here:
        raise UserError("it runs only on a board, so the graph's answers stand for its own")
    if not all(file.is_file() for file in old.files + new.files):
        raise UserError("a model file is missing")
    shared = source(old, new)
    taken = [at for at in range(len(shared.sizes)) if old.accepts(shared.old[at]) and new.accepts(shared.new[at])]
    if len(taken) < 2:
        raise UserError("the two do not take the same inputs" + ". Give --samples" * shared.are_vectors)
    limit = (ON_VECTORS if shared.are_vectors else ON_SAMPLES) if limit is None else limit
    noun = "test vectors" if shared.are_vectors else "streams" if new.state else "samples"
    if _are_the_same(old, new) and all(_are_equal(shared.old[at], shared.new[at]) for at in taken):
        return [Agreement(output=None, agreement=1, error=0, inputs=f"{len(taken)} {noun}", limit=limit)]
    interfaces, kinds = _as_compared(old, new, shared)
    before = _outputs(old, interfaces[0], select(shared.old, taken), workspace.inside("old"))
    after = _outputs(new, interfaces[1], select(shared.new, taken), workspace.inside("new"))
    found = []
    for size in dict.fromkeys(shared.sizes[at] for at in taken):
        own = [place for place, at in enumerate(taken) if shared.sizes[at] == size]
        sides = _comparable(select(before, own), select(after, own), new.state)
        about = {"size": size, "inputs": f"{len(own)} {noun}", "limit": limit}
        for name, share, error in _compared(*sides, kinds, size, bool(shared.made_up)) if own[1:] else ():
            found.append(Agreement.model_validate({"output": name, "agreement": share, "error": error} | about))
    return found


def _are_the_same(old: Released, new: Released) -> bool:
    """Most releases differ in one target, or only in a limit, and the others need not run."""

    def all_that_counts(one: Released) -> object:
        runtime = one.manifest.targets[one.target].runtime if one.target else None
        return one.interface, one.state, runtime and runtime.options, list(map(sha256, one.files))

    return all_that_counts(old) == all_that_counts(new)


def _are_equal(first: Arrays, second: Arrays) -> bool:
    return first.keys() == second.keys() and all(np.array_equal(one, second[name]) for name, one in first.items())


def _as_compared(old: Released, new: Released, shared: SharedInputs) -> tuple[list[Interface], Mapping[str, Output]]:
    """The ports to run each with, and the kinds by which to read the outputs.

    An embedding counts as a plain tensor. One that keeps its neighbours but has moved no longer fits those in store.
    """
    interfaces, made_up = [old.interface, new.interface], shared.made_up
    names = [[port.name for port in one.outputs] for one in interfaces]
    if made_up and made_up.before_tail and names[0] == names[1] and all(one.tail for one in interfaces):
        return [one.model_copy(update={"tail": None}) for one in interfaces], {}
    kinds = {name: one for name, one in new.manifest.output_kinds.items() if one.kind != "embedding"}
    return interfaces, {} if made_up and not made_up.has_kinds else kinds


def _outputs(model: Released, interface: Interface, inputs: Sequence[Arrays], workspace: Workspace) -> Sequence[Arrays]:
    with model.network(interface, workspace).on_host() as session:
        if model.state:
            outputs = (run_stream(session.run, stream, model.state) for stream in inputs)
            return write_samples(workspace.scratch / "outputs", outputs)
        return write_samples(workspace.scratch / "outputs", session.run_all(inputs, range(len(inputs)), "Comparing"))


def _comparable(
    before: Sequence[Arrays], after: Sequence[Arrays], state: Mapping[str, str]
) -> tuple[Sequence[Arrays], Sequence[Arrays]]:
    """The outputs that both have. Of streams, each of some steps is a sample, and no state is an answer."""
    shared = [name for name in after[0] if name in before[0]]
    if not (names := [name for name in shared if name not in state.values()] or shared):
        raise UserError("the two have no output in common")
    steps = spread_over_time([len(one[names[0]]) for one in after], MOST_STEPS) if state else []

    def samples(side: Sequence[Arrays]) -> Sequence[Arrays]:
        if state:
            return [{name: np.array(side[at][name][step]) for name in names} for at, step in steps]
        return Lazy(range(len(side)), lambda at: {name: one for name, one in side[at].items() if name in names})

    return samples(before), samples(after)


def _compared(
    before: Sequence[Arrays], after: Sequence[Arrays], kinds: Mapping[str, Output], size: str | None, made_up: bool
) -> Iterator[tuple[str, float, float | None]]:
    """Each output's name, agreement and error, with the old release in the place of the gate's reference."""
    indices = range(len(before))
    own_kinds = {name: one for name, one in kinds.items() if name in before[0]}
    reference = Reference(before, indices, [f"input {index}" for index in indices], own_kinds, size)
    if reference.refusal():
        raise UserError("the old release's outputs for these inputs could not show a difference. Give other --samples")
    if broken := [name for name in before[0] if any(np.isnan(one[name]).any() for one in after)]:
        yield from ((name, 0.0, None) for name in broken)
        return
    problems, outputs = judge(reference, after, indices, merged_limits("int8"))
    if not outputs:
        raise UserError(f"with the old one as the reference, {problems[0]}")
    whole = [one for one in outputs if one.name in before[0]]  # the gate has figures for a table's columns too
    yield from ((one.name, _share(one, made_up), one.error) for one in whole or outputs)


def _share(figures: OutputFigures, made_up: bool) -> float:
    """Of the decisions that stay, or of the inputs whose outputs are alike.

    Made-up inputs often all get one class, which an unrelated model may share. So on those, both must hold.
    """
    alike = round(float(np.mean(np.array(figures.sample_errors) < ALIKE)), 4)
    if figures.exact_agreement is None:
        return alike
    return min(alike, figures.exact_agreement) if made_up else figures.exact_agreement
