"""Converting for one target: find a route that is right in float, and only then lower the precision."""

from dataclasses import dataclass
from pathlib import Path

from paritygate.pipeline.arrays import read_samples, select, write_samples
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.base import Build, Calibration, Source, UnsupportedOperators
from paritygate.pipeline.backends.session import Session
from paritygate.pipeline.convert.routes import name_nodes, prepare_source
from paritygate.pipeline.errors import ToolError, UserError, some
from paritygate.pipeline.exported import Exported
from paritygate.pipeline.files import fresh_folder
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.runs import judge_run, worst_error
from paritygate.pipeline.process.workspace import Workspace
from paritygate.pipeline.progress import say, working
from paritygate.pipeline.settings.ports import as_application
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.manifest import Attempt, Quantization
from paritygate.schemas.records import Conversion, Recording

FLOAT_CHECK_SAMPLES = 8  # per size; the gate then runs them all
FEW_TO_QUANTIZE = 32


@dataclass
class FloatBuild:
    source: Source
    folder: Path
    build: Build
    results: Path
    recording: Recording
    error: float


class Converter:
    def __init__(self, job: ConvertJob, workspace: Workspace) -> None:
        self.job, self.workspace = job, workspace
        self.model, self.backend = Exported(job.model), backend_named(job.backend)
        self.attempts: list[Attempt] = []
        self._references = self.model.samples.references(self.model.reference, job.detections, job.size)
        self.backend.prepare(workspace.tools)

    def convert(self) -> Conversion:
        job, samples, step = self.job, self.model.samples, self.model.paths.target(self.job.target)
        gate_samples, calibration, notes, warnings = samples.gated(job.size), None, [], []
        chosen = self.choose_route()
        if job.precision == "int8":
            quantize_samples, gate_samples, note = samples.quantization_split(job.size)
            calibration, notes = self.calibration(chosen.source.route), [note]
            if len(quantize_samples) < FEW_TO_QUANTIZE:
                warnings.append(f"Only {len(quantize_samples)} samples set the int8 ranges. Use 100 or more.")
        float_build = simulation = None
        if job.precision == self.backend.float_precision:
            build = chosen.build
            for file in self.backend.model_files(chosen.folder):
                file.replace(step.output / file.name)
            if not self.backend.runs_saved_files:
                simulation = chosen.recording
                chosen.results.replace(step.simulated)
        else:
            float_build = chosen.recording
            chosen.results.replace(step.float_results)
            with working(f"Building {job.precision}"):
                build = self.backend.build(chosen.source, job, job.precision, step.output, calibration)
            if build.session:
                with build.session:
                    simulation = self._record(build.session, gate_samples, step.simulated, as_app=True)
        quantization = calibration and Quantization(
            method=calibration.method, keep_float=calibration.keep_float, samples=len(calibration.samples)
        )
        return Conversion(
            route=chosen.source.route,
            attempts=self.attempts,
            repairs=chosen.source.repairs + build.repairs,
            warnings=warnings + build.warnings,
            interface=build.interface,
            options=chosen.source.learnt,
            quantization=quantization,
            gate_samples=gate_samples,
            notes=notes,
            float_build=float_build,
            simulation=simulation,
        )

    def calibration(self, route: str) -> Calibration:
        from paritygate.pipeline.graphs import load_graph

        job, graph = self.job, self.model.paths.graph(route)
        if not (indices := self.model.samples.quantization_split(job.size)[0]):
            raise UserError(f"models.{job.model}.calibration has no sample to quantise on. Add more samples.")
        nodes = [str(node.name) for node in load_graph(graph).graph] if job.quantize.keep_float else []
        if unknown := [name for name in job.quantize.keep_float if name not in nodes]:
            raise UserError(
                f"targets.{job.target}.quantize.keep_float: {graph} has no node {some(unknown)}. "
                f"Correct the names, or run `paritygate tune {job.target}`."
            )
        method = job.quantize.method or self.backend.methods[0]
        return Calibration(select(self.model.samples.stored, indices), method, job.quantize.keep_float, graph)

    def choose_route(self) -> FloatBuild:
        """The first route that is right. If none is, the least wrong one goes on, for the gate to judge and explain."""
        wrong: list[FloatBuild] = []
        for route in self.backend.routes if self.job.route == "auto" else [self.job.route]:
            try:
                with working(f"Converting to {self.backend.name}, route {route}"):
                    built, right = self._float_build(route)
            except UnsupportedOperators as error:
                outcome = name_nodes(self.model, route, error.operators)
            except ToolError as error:
                outcome = error.reason.replace(str(self.workspace.scratch), "").replace(str(Path.cwd()), ".")
            else:
                if right:
                    self.attempts.append(Attempt(route=route, outcome="right"))
                    return built
                wrong.append(built)
                outcome = f"converts, but is off by {built.error:.2g} in {self.backend.float_precision}"
            self.attempts.append(Attempt(route=route, outcome=outcome))
            say(f"  Route {route}: {outcome}")
        if wrong:
            least = min(built.error for built in wrong)
            return next(built for built in wrong if built.error <= 1.1 * least)
        tried = "".join(f"\n  {attempt.route}: {attempt.outcome}" for attempt in self.attempts)
        raise ToolError(
            f"{self.job.target}: no route converts {self.job.model} to {self.backend.name}.{tried}\n"
            "  Fix: replace an unsupported operator, or cut it off the model, in a `prepare` function.",
            self.workspace.log,
        )

    def _float_build(self, route: str) -> tuple[FloatBuild, bool]:
        workspace, precision = self.workspace.inside(route), self.backend.float_precision
        source = prepare_source(self.model, self.backend, route, self.job.size, workspace)
        folder, results = fresh_folder(workspace.scratch / "float"), workspace.scratch / "float.bin"
        build = self.backend.build(source, self.job, precision, folder)
        indices = self.model.samples.gated(self.job.size)
        is_final_simulation = self.job.precision == precision and not self.backend.runs_saved_files
        if not is_final_simulation:
            indices = self.model.samples.few(indices, FLOAT_CHECK_SAMPLES)
        with self.session(build, folder, precision) as session:
            recording = self._record(session, indices, results)
            # The defaults, not the user's limits: changing a threshold must not mean converting again.
            run = judge_run(self._references, read_samples(results), indices, merged_limits(precision))
            if is_final_simulation and self.job.app:
                self._record(session, indices, results, as_app=True)
        return FloatBuild(source, folder, build, results, recording, worst_error(run)), run.passed

    def session(self, build: Build, folder: Path, precision: str) -> Session:
        files = self.backend.model_files(folder)
        return build.session or self.backend.open(files, build.interface, precision, "cpu", self.workspace)

    def _record(self, session: Session, indices: list[int], path: Path, as_app: bool = False) -> Recording:
        if as_app:
            session.rebind(as_application(session.interface, self.job.app))
        write_samples(path, (session.run(self.model.samples.stored[index]) for index in indices))
        return Recording(samples=indices, ran_on=session.ran_on, options=session.options)

    def rebuild(self, done: Conversion, precision: str) -> Session:
        """A build that was not kept, made again for the diagnosis."""
        workspace = self.workspace.inside(f"rebuild-{precision}")
        source = prepare_source(self.model, self.backend, done.route, self.job.size, workspace)
        source.learnt.update(done.options)
        calibration = self.calibration(done.route) if precision == "int8" else None
        folder = fresh_folder(workspace.scratch / "build")
        return self.session(self.backend.build(source, self.job, precision, folder, calibration), folder, precision)
