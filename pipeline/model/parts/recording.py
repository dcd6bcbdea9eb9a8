"""Running `join` on the reference's parts. That gives the whole's reference, and every part's samples."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Arrays, evenly, write_samples
from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import counted, working
from paritygate.pipeline._support.user_code.functions import SUPPLIED
from paritygate.pipeline._support.user_code.watching import Reads
from paritygate.pipeline.model.checkpoints.forms import form_of, onnx_inputs
from paritygate.pipeline.model.exported import PARTS, REFERENCE, WHOLE, Exported
from paritygate.pipeline.model.parts.calls import Calls, ports_of
from paritygate.pipeline.model.parts.join_files import keep_its_files, listed_files
from paritygate.pipeline.model.parts.joiner import Endless, Joiner, NamedAnswers, TextOutputs
from paritygate.pipeline.model.processor_check import require_same_as_processor
from paritygate.pipeline.model.reference import difference, open_checkpoint, open_torch, output_ports
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.runtime.join_calls import by_name
from paritygate.schemas.generation import JOIN_ARGS
from paritygate.schemas.jobs import ExportJob
from paritygate.schemas.ports import Interface
from paritygate.schemas.records import ExportRecord

MOST_CALLS = 100_000  # on one sample


def record_join(model: Exported, workspace: Workspace) -> tuple[ExportRecord, Reads]:
    """Writes the answers, each part's samples, and the function's own files into the model's folder."""
    job, samples, listed = model.job, model.whole, listed_files(model.job)
    if job.join in JOIN_ARGS and any(part.forward in SUPPLIED for part in job.parts.values()):
        with working("Comparing the decoder with the model's own"), open_torch(job, [], workspace) as session:
            session.remote.require_same_as_own_forward()
    with ExitStack() as resources:
        require_same_as_processor(job, samples, lambda: resources.enter_context(open_torch(job, [], workspace)).child)
        joiner = resources.enter_context(Joiner(job, samples, workspace))
        parts = _Parts(model, workspace, resources)
        answers = [
            parts.answers(joiner, index) for index in counted(range(len(samples.stored)), "Running the reference")
        ]
        texts = _text_outputs(model, answers)
        reference = write_samples(model.folder / REFERENCE, map(texts.arrays, answers))
        for name, calls in parts.calls.items():
            calls.store(model.folder / PARTS / name / WHOLE)
        counts, again = list(parts.counts), evenly(range(len(reference)), 2)
        changes = [difference(reference[index], texts.arrays(parts.answers(joiner, index))) for index in again]
        reads = joiner.child.remote.reads()
    keep_its_files(job, reads, listed, model.folder)
    record = ExportRecord(
        form="parts",
        interface=Interface(inputs=samples.index.inputs, outputs=output_ports(reference)),
        unrepeatable=next(filter(None, changes), None),
        texts=list(texts.lengths),
        calls=counts,
    )
    return record, listed.joined(reads)


class _Parts:
    """The reference's parts. Each is loaded at its first call, which shows its inputs."""

    def __init__(self, model: Exported, workspace: Workspace, resources: ExitStack) -> None:
        self._jobs, self._workspace, self._resources = model.job.parts, workspace, resources
        self._sessions, self._names = dict[str, Session](), dict[str, list[str]]()
        self.calls = {name: Calls(f"models.{job.model}", model.whole) for name, job in self._jobs.items()}
        self.counts: list[dict[str, int]] = []

    def answers(self, joiner: Joiner, index: int) -> NamedAnswers:
        counts = Counter[str]()

        def part(name: str, given: list[Any], keywords: Arrays) -> Any:
            inputs = by_name(self._names_of(name), given, keywords)
            self.calls[name].add((index, counts[name]), inputs)
            counts[name] += 1
            outputs = tuple(self._session(name, inputs).run(inputs).values())
            return outputs if len(outputs) > 1 else outputs[0]

        try:
            answers = joiner.run(index, part, MOST_CALLS)
        except Endless as error:
            raise UserError(f"{error}. Give its loop a limit.") from None
        self.counts.append(dict(counts))
        return answers

    def _names_of(self, name: str) -> list[str]:
        job = self._jobs[name]
        if name not in self._names and form_of(Path(job.checkpoint)) == "onnx":
            self._names[name] = onnx_inputs(Path(job.checkpoint))
        elif name not in self._names:
            with working(f"Loading the part {name}"):
                self._sessions[name] = session = self._resources.enter_context(open_torch(job, [], self._workspace))
            self._names[name] = session.remote.argument_names()
        return self._names[name]

    def _session(self, name: str, inputs: Arrays) -> Session:
        if name not in self._sessions:
            copy = self._workspace.scratch / f"{name}.onnx"
            session = open_checkpoint(self._jobs[name], ports_of(inputs), copy, self._workspace)
            self._sessions[name] = self._resources.enter_context(session)
        elif not self._sessions[name].interface.inputs:
            self._sessions[name].rebind(Interface(inputs=ports_of(inputs), outputs=[]))
        return self._sessions[name]


def _text_outputs(model: Exported, answers: Sequence[NamedAnswers]) -> TextOutputs:
    """Text is what comes as a string, and a row of whole numbers that is a `sequence` or whose length varies."""
    job, lengths, plain = model.job, dict[str, int](), TextOutputs(model.whole, {})
    for index, own in enumerate(answers):
        if own.keys() != answers[0].keys():
            raise _misfit(job, model.whole.labels[index], own, answers[0])
    for name in answers[0]:
        values = [one[name] for one in answers]
        arrays = [one for one in values if not isinstance(one, str) and one.size]
        are_tokens = all(one.dtype.kind in "iu" and one.size == one.shape[-1] for one in arrays)
        if are_tokens and (name in job.texts or len(set(map(np.shape, values))) > 1 or not arrays):
            lengths[name] = 2 * max(len(plain.text(one)) for one in values) + 16
        elif any(isinstance(one, str) for one in values):
            raise UserError(f'join: {job.join} returns "{name}" as text on some samples only. Return one form.')
    return TextOutputs(model.whole, lengths)


def _misfit(job: ExportJob, label: str, own: NamedAnswers, first: NamedAnswers) -> UserError:
    return UserError(
        f"join: {job.join} returns {some(list(own))} on {label}, and {some(list(first))} at first. Return the same."
    )
