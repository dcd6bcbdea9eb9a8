"""A model with `state`, run over whole streams in closed loop."""

import difflib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from paritygate.pipeline._support.arrays import Arrays, write_samples
from paritygate.pipeline._support.errors import some
from paritygate.pipeline._support.progress import counted
from paritygate.pipeline.data.loop import run_stream
from paritygate.pipeline.gate.streams import Streams, course_of, judge_streams
from paritygate.pipeline.judge.whole.base import ALONE, Outcome, Plan, Whole
from paritygate.pipeline.model.exported import Exported
from paritygate.pipeline.model.reference import with_states
from paritygate.pipeline.places.session import Session
from paritygate.schemas.ports import Port
from paritygate.schemas.verdict import Cause

BLAMED_ON = 2  # of the worst streams
ALIKE = 0.6  # of two names


class WholeStreams(Whole):
    scope, noun, can_stop_early = "streams", "streams", True
    _given: Sequence[str] = ()  # the states that take the reference's values, in an experiment

    @cached_property
    def _references(self) -> list[Streams]:
        model, entries = self.model, self.model.samples.index.entries
        return [
            Streams(
                model.stream_outputs,
                model.whole.gated(size),
                model.whole.labels,
                {at: origin for at in model.samples.gated(size) if (origin := entries[at].origin)},
                list(model.job.state.values()),
                self.job.kinds,
                model.whole.size_name(size),
            )
            for size in model.whole.index.sizes
        ]

    def calls(self, index: int) -> Mapping[str, int]:
        return {ALONE: self.model.whole.index.entries[index].steps}

    def for_a_few(self, indices: Sequence[int]) -> list[int]:
        begun = {entry.origin for entry in self.model.samples.index.entries}
        return [index for index in indices if (index, 0) in begun] or list(indices)

    def _judge(self, plan: Plan, sessions: Mapping[str, Session], about: dict[str, Any]) -> Outcome:
        streams = map(partial(self._run, sessions[ALONE], plan.share), counted(plan.indices, "Running whole streams"))
        outputs = write_samples(self.new_file(), streams)
        judged = judge_streams(self._references, outputs, plan.indices, plan.limits, **about)
        if plan.is_scored:
            self.scorer.judge(judged.run, list(judged.steps.values()), list(judged.steps), plan.limits)
        return Outcome(plan, judged.run, judged.errors, outputs)

    def _run(self, session: Session, share: float, index: int) -> Arrays:
        model, stream = self.model, self.model.whole.stored[index]
        own = {name: output for name, output in model.job.state.items() if name not in self._given}
        if self._given:
            given = {name: model.job.state[name] for name in self._given}
            stream = with_states(stream, model.stream_outputs[index], given)
        steps = math.ceil(share * self.calls(index)[ALONE])
        return run_stream(session.run, {name: one if name in own else one[:steps] for name, one in stream.items()}, own)

    def blame(self, failed: Outcome) -> tuple[Cause, list[str]]:
        """Each state runs on its own values in turn, while the others take the reference's."""
        states, errors = list(self.model.job.state), dict[str, float]()
        plan = replace(failed.plan, indices=self.for_a_few(failed.worst(BLAMED_ON)), is_scored=False)
        for name in states if len(states) > 1 else ():
            self._given = [other for other in states if other != name]
            errors[name] = max(self.judge(plan).errors.values())
        self._given, worst = (), max(errors.values(), default=0.0)
        if is_shared := bool(errors) and worst < max(failed.errors.values()) / len(states) / 2:
            errors = {}
        blamed = [f'"{name}"' for name in states if errors.get(name, worst) >= worst / 2]
        which = f"states {some(blamed)}{' together' * is_shared}" if blamed[1:] else f"state {blamed[0]}"
        message = f"Each step is right, but rounding adds up in the {which}.{course_of(failed.run)}"
        return Cause(kind="drift", message=message), [ALONE]


def state_hints(model: Exported) -> Iterator[str]:
    """A warning for a model with no `state` whose outputs could be fed back to its inputs."""
    interface, pairs = model.record.interface, dict[str, str]()
    if model.job.state or model.is_part:
        return
    inputs = [port for port in interface.inputs if not (port.pixels or port.tokens or port.noise or port.sample_rate)]
    candidates = [(one, other) for one in inputs[::-1] for other in interface.outputs[::-1] if _could_feed(other, one)]
    for port, output in sorted(candidates, key=lambda pair: -_likeness(*pair)):
        are_further = port is not interface.inputs[0] and len(interface.outputs) > 1
        is_free = port.name not in pairs and output.name not in pairs.values()
        if is_free and len(pairs) + 1 < len(interface.inputs) and (are_further or _likeness(port, output)):
            pairs[port.name] = output.name
    if pairs:
        setting = ", ".join(f"{port.name}: {pairs[port.name]}" for port in inputs if port.name in pairs)
        yield (
            "Some outputs have the shapes of inputs. If your application feeds them back, only single steps were "
            f"gated, and the model may still drift. Set `state: {{{setting}}}`, and give whole streams as samples."
        )


def _could_feed(output: Port, port: Port) -> bool:
    own, wanted = ([length if isinstance(length, int) else 0 for length in one.shape] for one in (output, port))
    return own == wanted and output.dtype == port.dtype


def _likeness(port: Port, output: Port) -> float:
    """How much of the input's name is in the output's, or 0 if that is too little to mean anything."""
    own, other = (
        re.sub(r"(?i)in(put)?|out(put)?|new|next|prev|past|present|[\W_]", "", one.name) for one in (port, output)
    )
    ratio = difflib.SequenceMatcher(None, own, other).ratio() if own and other else 0.0
    return ratio if ratio > ALIKE else 0.0
