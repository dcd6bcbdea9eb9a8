"""Writing the bundle around a target's model, and trying its run.py as a user will."""

import random
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from paritygate.pipeline.arrays import Lazy, evenly, select
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.base import Backend
from paritygate.pipeline.bundle import texts, vectors
from paritygate.pipeline.files import fresh_folder, link, write_json, write_text
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.runs import judge_run
from paritygate.pipeline.gating.trial import Pass, Trial
from paritygate.pipeline.process.spawn import run_program
from paritygate.schemas.bundle import Bundle
from paritygate.schemas.jobs import ConvertJob, TargetGateJob
from paritygate.schemas.records import Conversion

SPEC = "model.json"
VECTOR_COUNTS = (4, 8, 16)  # for each size: more only where fewer cannot be judged, and never more than the last
DRAWS = 6


@dataclass
class Bundler:
    job: TargetGateJob
    built: ConvertJob
    conversion: Conversion
    trial: Trial
    warnings: list[str] = field(default_factory=list)

    def write(self, folder: Path, model_folder: Path) -> None:
        backend, model, interface = backend_named(self.built.backend), self.trial.model, self.conversion.interface
        picks = [(reference, self._choose(reference)) for reference in self.trial.references]
        references = [one.among(indices) if indices else self._as_gated(one) for one, indices in picks]
        chosen = [(index, one.size) for one in references for index in one.indices]
        can_be_judged = all(indices for _, indices in picks)
        place = fresh_folder(folder) / vectors.FOLDER
        bundle = Bundle(
            backend=backend.name,
            precision=self.built.precision,
            files=list(backend.files),
            inputs=interface.inputs,
            outputs=interface.outputs,
            sizes=[self.built.size] if self.built.size else model.samples.index.sizes,
            vectors=[
                vectors.write_vector(place / str(n), interface, size, model.samples.stored[i], model.reference[i])
                for n, (i, size) in enumerate(chosen)
            ],
        )
        write_json(folder / SPEC, bundle)
        write_text(folder / "run.py", texts.runner_text(backend))
        if backend.runs_saved_files:
            self._try_runner(backend, folder, model_folder, bundle, references)
        if self.job.test_vectors and not can_be_judged:
            self.warnings.append(
                f"The release has no test vectors, so `verify` checks only its hashes: no {VECTOR_COUNTS[-1]} samples "
                "or fewer pass on their own. Samples that differ more from each other would."
            )
        if not self.job.test_vectors or not can_be_judged:
            shutil.rmtree(place)
            bundle.vectors = []
            write_json(folder / SPEC, bundle)
        write_text(folder / "model.h", texts.header_text(self.job.target, bundle))
        write_text(folder / "README.md", texts.readme_text(self.job.target, bundle, backend, self.built.platform))

    def _choose(self, reference: Reference) -> list[int] | None:
        """A few samples that pass on their own. So few give a coarser yardstick, and one lost decision weighs more."""
        gated = self.trial.passes[0]
        for draw in _draws(reference.positions_in(gated.indices)):
            indices = [gated.indices[position] for position in draw]
            alone = reference.among(indices)
            if not alone.refusal() and judge_run([alone], select(gated.outputs, draw), indices, gated.limits).passed:
                return indices
        return None

    def _try_runner(
        self, backend: Backend, folder: Path, model_folder: Path, bundle: Bundle, references: list[Reference]
    ) -> None:
        trial, gated = self.trial, self.trial.passes[0]
        workspace = trial.workspace.inside("bundle")
        shutil.copytree(folder, workspace.scratch, dirs_exist_ok=True)
        for name in bundle.files:
            link(model_folder / name, workspace.scratch / name)
        threads = backend.fixed_threads or workspace.threads
        command = [sys.executable, "run.py", "--vectors", "results", "--threads", str(threads)]
        run_program("The bundle's run.py", command, workspace)
        outputs = vectors.Vectors.read(folder, bundle).read_results(workspace.scratch / "results")
        indices = [index for reference in references for index in reference.indices]
        run = judge_run(references, outputs, indices, gated.limits, name="test_vectors")
        trial.passes.append(Pass(run, outputs, indices, gated.limits, gated.precision, gated.reopen))

    def _as_gated(self, reference: Reference) -> Reference:
        """A few samples with the target's own outputs as their reference, which run.py must repeat."""
        gated = self.trial.passes[0]
        position_of = {index: position for position, index in enumerate(gated.indices)}
        outputs = Lazy(range(len(reference.outputs)), lambda index: gated.outputs[position_of[index]])
        few = evenly([index for index in reference.indices if index in position_of], VECTOR_COUNTS[0])
        return Reference(outputs, few, reference.labels, reference.kinds, reference.size)


def _draws(positions: list[int]) -> Iterator[list[int]]:
    seeded = random.Random(0)
    for count in VECTOR_COUNTS:
        if count >= len(positions):
            yield positions
            return
        yield from (sorted(seeded.sample(positions, count)) for _ in range(DRAWS))
