"""Finding a route, and a set of repairs, with which a model is right in float."""

import itertools
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from paritygate.pipeline._support.errors import TimedOut, ToolError, UserError, some
from paritygate.pipeline._support.files import fresh_folder, sha256
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import quiet, say, working
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.base import LOWERED, Build, NeedsFixedSizes, Source, UnsupportedOperators
from paritygate.pipeline.convert.bisection import Bisection
from paritygate.pipeline.convert.cost import CostCounter
from paritygate.pipeline.convert.fixes import tried_fix, untried_fixes, with_samples_at
from paritygate.pipeline.convert.made_up import record_made_up
from paritygate.pipeline.convert.sources import WrongCut, open_build, open_to_probe, prepare_source
from paritygate.pipeline.data.ports import as_application
from paritygate.pipeline.diagnosis.repair_cause import REWRITE, repair_cause
from paritygate.pipeline.evaluate.engine import evaluate
from paritygate.pipeline.evaluate.model import single_calls
from paritygate.pipeline.evaluate.network import Network
from paritygate.pipeline.evaluate.recording import record
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.runs import worst_error
from paritygate.pipeline.model.exported import Graphs
from paritygate.pipeline.passes.registry import FOR_FP16, LOWERINGS, SHORT
from paritygate.pipeline.places.host import Host
from paritygate.pipeline.probes.domains import ended, unvaried
from paritygate.pipeline.probes.prober import MOST_ERROR
from paritygate.pipeline.probes.rounds import merit, probe_build, start_of_target
from paritygate.pipeline.probes.search import only_gated
from paritygate.pipeline.quantize.results import limit_use_of
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.manifest import Attempt
from paritygate.schemas.probes import Probed
from paritygate.schemas.records import Recording, RepairOutcome
from paritygate.schemas.verdict import NOT_TRIED, Cause

FLOAT_CHECK_SAMPLES = 8  # per size; the gate then runs them all
_ROOM_FOR_SHORTCUTS = 0.25  # of fp16's limits; added in quadrature to an error near them, that is 3% more
_NO_WORSE = 1.1  # times the least error: among wrong builds this close, the earlier route goes on


@dataclass
class FloatBuild:
    """A model converted in the backend's float precision, with its outputs for some samples."""

    source: Source
    repairs: RepairOutcome
    folder: Path
    build: Build
    outputs: Path
    recording: Recording
    error: float
    right: bool  # on the samples
    probed: Probed
    counter: CostCounter
    left_out: dict[str, str] = field(default_factory=dict)  # repairs, each with the reason
    causes: list[Cause] = field(default_factory=list)  # that block it, whatever the gate finds


@dataclass(frozen=True)
class Failure:
    """A route that gave a wrong build, or none."""

    route: str
    outcome: str
    repairs: RepairOutcome | None
    built: FloatBuild | None = None
    error: ToolError | None = None


class _NothingToFit(Exception):
    pass


class RouteSearch:
    """Tries one target's routes in turn. `attempts` lists each with its outcome."""

    def __init__(self, job: ConvertJob, graphs: Graphs, workspace: Workspace) -> None:
        self._job, self._graphs, self._workspace = job, graphs, workspace
        self._backend, self._references = backend_named(job.backend), graphs.model.references(job.kinds, job.size)
        self._numbers, self._start = itertools.count(), start_of_target(graphs.model, job.size)
        self._more_sizes = unvaried(self._start.domain, graphs.model.samples.sizes(job.size))
        self.attempts: list[Attempt] = []

    def choose(self) -> FloatBuild:
        """The first build that is right. If none is, the least wrong one, for the gate to judge and explain."""
        self._backend.prepare(self._workspace.tools)
        found = self._search()
        return found if isinstance(found, FloatBuild) else self._for_the_gate_to_explain(found)

    def _search(self) -> FloatBuild | list[Failure]:
        job, failures, narrowed = self._job, list[Failure](), list[FloatBuild]()
        for route in self._backend.routes if job.route == "auto" else [job.route]:
            result = self._try(route, f"Converting to {self._backend.name}, route {route}")
            if isinstance(result, Failure) and result.built and self._backend.float_precision == "fp16":
                result = self.fitted_into_fp16(route) or result
            outcome = result.outcome if isinstance(result, Failure) else self._outcome_of_probes(result)
            self.attempts.append(Attempt(route=route, outcome=outcome))
            if isinstance(result, FloatBuild) and (outcome == "right" or result.build.session):
                return result
            say(f"  Route {route}: {outcome}")
            if isinstance(result, Failure):
                failures.append(result)
            else:
                narrowed.append(result)
        if narrowed:
            return max(narrowed, key=lambda built: merit(built.probed))
        samples = self._graphs.model.samples
        if self._more_sizes and unvaried(self._start.domain, samples.sizes_of(samples.gated())):
            say("  Trying again with what no sample varies held fixed")
            self._more_sizes, self.attempts = [], []
            return self._search()
        for failure in failures:
            # Leaving repairs out one by one costs a build each, so only the first route gets that.
            if built := next(self.with_fewer_repairs(failure, singly=failure is failures[0]), None):
                self.attempts.append(Attempt(route=failure.route, outcome="right"))
                return built
        return failures

    def _outcome_of_probes(self, built: FloatBuild) -> str:
        is_whole = not built.probed.causes and len(built.probed.narrowed) == len(self._start.narrowed)
        return "right" if is_whole else "right on the samples, but not on every probe"

    def fitted_into_fp16(self, route: str, without: Collection[str] = ()) -> FloatBuild | Failure | None:
        """The route's build with its tensors scaled into fp16's range. None if that changes nothing, or gives none."""
        with suppress(_NothingToFit):
            result = self._try(route, "Fitting the graph into fp16's range", without, fit=True)
            return None if isinstance(result, Failure) and not result.built else result
        return None

    def with_shortcuts(self, exact: FloatBuild) -> FloatBuild | None:
        """A right build again with its backend's shortcuts, if a lower precision would hide what they change."""
        job, backend, precision = self._job, self._backend, self._backend.float_precision
        usable = (name for name, own in backend.shortcuts.items() if own.intersection(exact.source.operators))
        names = [name for name in usable if name not in job.skip_repairs]
        if not names or job.precision == precision or not exact.right or exact.causes:
            return None
        workspace = self._workspace.inside(f"shortcuts-{next(self._numbers)}")
        source, folder = replace(exact.source, shortcuts=names, workspace=workspace), workspace.inside("float").scratch
        with suppress(ToolError), working(f"Trying {some(names)}"):
            build = backend.build(source, job, precision, folder)
            if list(map(sha256, backend.model_files(folder))) == list(map(sha256, backend.model_files(exact.folder))):
                return None
            network = Network(partial(open_build, backend, build, folder, precision, workspace))
            model = single_calls(network, self._graphs.model, self._references)
            (ran,) = evaluate(model, exact.recording.samples, [Host()], merged_limits("fp16"), workspace).trials
            if limit_use_of(ran.run) <= _ROOM_FOR_SHORTCUTS:  # the exact build's outputs still show the route right
                return replace(exact, source=source, folder=folder, build=build)
        return None

    def with_fewer_repairs(self, failure: Failure, singly: bool = True) -> Iterator[FloatBuild]:
        """The right builds of a route that failed: without each repair that it used, then without them all.

        As few as possible go, since a repair may guard against a fault that these samples do not show.
        """
        used = [name for name in failure.repairs.applied if name not in FOR_FP16] if failure.repairs else []
        used = [] if failure.route == LOWERED else used  # without its lowerings it is the first route again
        singly &= len(used) > 1 and not isinstance(failure.error, TimedOut)
        for names in [*([name] for name in used if singly), used] if used else ():
            result = self._try(failure.route, f"Trying route {failure.route} without {some(names)}", names)
            if isinstance(result, FloatBuild):
                result.left_out |= dict.fromkeys(names, f"with {some(names)}, the result was: {failure.outcome}")
                say(f"  It is right without {some(names)}")
                yield result

    def _for_the_gate_to_explain(self, failures: list[Failure]) -> FloatBuild:
        for failure in failures:
            disproved = failure.repairs.disproved if failure.repairs else {}
            if disproved := {name: one for name, one in disproved.items() if name not in (*FOR_FP16, *LOWERINGS)}:
                result = self._try(failure.route, f"Converting with {some(list(disproved))} all the same", prove=False)
                if built := result.built if isinstance(result, Failure) else result:
                    fix = f"Without it: {failure.outcome}. {REWRITE}"
                    built.causes = [repair_cause(name, change, fix) for name, change in disproved.items()]
                    return built
        if wrong := [failure.built for failure in failures if failure.built]:
            least = min(built.error for built in wrong)
            return next(built for built in wrong if built.error <= _NO_WORSE * least)
        raise self._refusal(failures)

    def _refusal(self, failures: list[Failure]) -> ToolError | UserError:
        job, graphs, workspace, last = self._job, self._graphs, self._workspace, failures[-1]
        if isinstance(last.error, WrongCut):
            return UserError(f"targets.{job.target}.cut, in {graphs.of_route(last.route).onnx}: {last.error.reason}")
        if isinstance(last.error, NeedsFixedSizes):
            last = failures[0]
        culprit = Bisection(job, graphs, last.route, workspace).find(last.error)
        where = f" It stops at {culprit.describe(graphs, workspace)}." if culprit else ""
        with working("Trying what could mend that"), quiet():
            fix = tried_fix(job, graphs.model, culprit.reads if culprit else (), self._stopped_at)
        tried = "".join(f"\n  {attempt.route}: {attempt.outcome}" for attempt in self.attempts)
        return ToolError(
            f"{job.target}: no route converts {job.model} to {self._backend.name}.{where}{tried}"
            f"\n  Fix: {fix or f'{untried_fixes(graphs.model)} {NOT_TRIED}'}",
            workspace.log,
        )

    def _stopped_at(self, job: ConvertJob) -> Sequence[str] | None:
        """None if that job gives a right build. Otherwise what its node at fault reads, if a converter names one."""
        workspace = self._workspace.inside(f"other-{next(self._numbers)}")
        if not (graphs := with_samples_at(self._graphs, job.size, workspace)):
            return ()
        found = RouteSearch(job, graphs, workspace)._search()
        if isinstance(found, FloatBuild):
            if found.build.session:
                found.build.session.close()
            return None
        named = Bisection(job, graphs, found[-1].route, self._workspace).named_by(found[-1].error)
        return named[0].reads if named else ()

    def _try(
        self, route: str, title: str, without: Collection[str] = (), prove: bool = True, fit: bool = False
    ) -> FloatBuild | Failure:
        workspace, repairs = self._workspace.inside(f"{route}-{next(self._numbers)}"), None
        try:
            with working(title):
                skipped = [*self._job.skip_repairs, *without]
                source, repairs = prepare_source(self._graphs, self._job, route, skipped, workspace, prove, fit)
                for name, change in repairs.disproved.items():
                    say(f"  The repair {name} is left out: {change}")
                if fit and not set(FOR_FP16).intersection(repairs.applied):
                    raise _NothingToFit
                built = self._build(replace(source, sizes=source.sizes + self._more_sizes), repairs)
        except ToolError as error:
            shutil.rmtree(workspace.scratch)
            return Failure(route, self.outcome_of(error, route), repairs, error=error)
        if built.right:
            return built
        if without and not fit:
            shutil.rmtree(workspace.scratch)
        return Failure(
            route, f"converts, but is off by {built.error:.2g} in {self._backend.float_precision}", repairs, built
        )

    def outcome_of(self, error: ToolError, route: str) -> str:
        """The error as the manifest may hold it: with the nodes at fault, and no path of this machine."""
        if isinstance(error, UnsupportedOperators):
            named = Bisection(self._job, self._graphs, route, self._workspace).named_by(error)
            nodes = f" (node {some([one.node for one in named], 2)})" if named else ""
            return f"no support for {some(error.operators)}{nodes}"
        return error.reason.replace(str(self._workspace.scratch), "").replace(str(Path.cwd()), ".")

    def _build(self, source: Source, repairs: RepairOutcome) -> FloatBuild:
        job, samples, precision = self._job, self._graphs.model.samples, self._backend.float_precision
        folder = fresh_folder(source.workspace.scratch / "float")
        build = self._backend.build(source, job, precision, folder)
        is_the_gates_run = build.session is not None and job.precision == precision  # it cannot be opened again
        indices = (
            samples.gated(job.size)
            if is_the_gates_run
            else samples.few(self._graphs.steady_samples(job.size), FLOAT_CHECK_SAMPLES)
        )
        with open_build(self._backend, build, folder, precision, self._workspace) as session:
            model = single_calls(Network(lambda: nullcontext(session)), self._graphs.model, self._references)
            # The defaults, not the user's limits: changing a threshold must not mean converting again.
            (ran,) = evaluate(model, indices, [Host()], merged_limits(precision), source.workspace).trials
            run, recording, outputs = ran.run, ran.recording, ran.file
            assert outputs
            probed = self._probed(source, repairs, build, folder) if worst_error(run) < MOST_ERROR else self._unproved
            if is_the_gates_run and run.passed:
                record_made_up(session, self._graphs.model, job.size, folder, source.workspace)
            if is_the_gates_run and job.app:
                session.rebind(as_application(session.interface, job.app))
                recording = record(session, samples, indices, outputs)
        about = worst_error(run), run.passed, probed, CostCounter(job, self._graphs, source, repairs)
        return FloatBuild(source, repairs, folder, build, outputs, recording, *about, dict(repairs.disproved))

    @property
    def _unproved(self) -> Probed:
        return self._start.model_copy(update={"domain": only_gated(self._start.domain)})

    def _probed(self, source: Source, repairs: RepairOutcome, build: Build, folder: Path) -> Probed:
        job, backend, start = self._job, self._backend, self._start
        if SHORT in repairs.conditions:
            start = start.model_copy(update={"domain": ended(start.domain, range(len(start.domain.spans)))})
        opener = partial(open_to_probe, backend, build, folder, backend.float_precision, self._workspace)
        about = f"The {backend.name} build", merged_limits(backend.float_precision), job.kinds, source.workspace
        return probe_build(self._graphs.model, job.size, start, opener, *about)
