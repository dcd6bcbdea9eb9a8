"""Making a build right in a phone's fp16 arithmetic: screen it, emulate it, repair what breaks, and try again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from paritygate.pipeline._support.errors import ToolError, Unavailable
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import say, working
from paritygate.pipeline.convert import fp32_layers
from paritygate.pipeline.convert.converted import Converted
from paritygate.pipeline.convert.routes import FloatBuild, RouteSearch
from paritygate.pipeline.evaluate.engine import Evaluation, evaluate
from paritygate.pipeline.evaluate.model import single_calls
from paritygate.pipeline.evaluate.planning import begun_in
from paritygate.pipeline.evaluate.trials import Trial
from paritygate.pipeline.gate.arm_limits import arm_limits
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.model.exported import Graphs
from paritygate.pipeline.places.arm64 import Arm64
from paritygate.pipeline.places.host import Host, Screen
from paritygate.pipeline.places.session import Session
from paritygate.schemas.jobs import ALONE
from paritygate.schemas.records import Conversion

FEW_SAMPLES = 8  # of each size, on which a build that computes in fp32 is tried
MAX_REPAIRS = 3  # that the emulator calls for; each costs another run on it
# Within the limits, an error is still worth a repair if it is far more than rounding explains. Correct builds reach 12.
NOTICEABLE, BEYOND_THE_SCREEN = 0.03, 25


@dataclass
class _Candidate:
    """One build, with what the screen and the emulator have shown of it so far."""

    built: FloatBuild
    conversion: Conversion
    evaluation: Evaluation
    is_crowded: bool = False  # the screen saw a value near overflow

    @property
    def on_screen(self) -> Trial:
        return self.evaluation.trials[0]

    @property
    def on_arm(self) -> list[Trial]:
        return self.evaluation.trials[1:]


class Fp16Repair:
    """`finish` makes the target's files from a float build. Each repair calls it again.

    It goes by the default limits, so that changing a threshold does not mean converting again.
    """

    def __init__(
        self,
        search: RouteSearch,
        finish: Callable[[FloatBuild], Conversion],
        graphs: Graphs,
        result: Converted,
        workspace: Workspace,
    ) -> None:
        self._search, self._finish, self._graphs, self._result = search, finish, graphs, result
        self._workspace, self._samples = workspace, graphs.model.samples
        self._references = graphs.model.references(result.job.kinds, result.job.size)
        self._emulator, self._fitted = Arm64(by_default=result.job.emulate == "by default"), False
        self._begun: dict[str, Session] = {}  # the emulator, as it loads the latest build during the screen

    def run(self, built: FloatBuild, conversion: Conversion) -> Conversion:
        """The record of the last build, with what the screen and the emulator gave for it, right or wrong."""
        try:
            return self._repaired(built, conversion)
        finally:
            self._drop_begun()

    @property
    def has_passed(self) -> bool:
        return self._current.evaluation.passed

    def _repaired(self, built: FloatBuild, conversion: Conversion) -> Conversion:
        self._current = first = self._screened(built, conversion)
        if self._result.job.arithmetic == "fp32":  # only the file's constants are fp16, and this computer shows that
            if not first.evaluation.passed:
                self._try(self._fitted_into_fp16)
            return self._current.conversion
        fallback = first if first.on_screen.run.passed else None  # later, the last that the emulator has passed
        needs_repair = first.is_crowded or not fallback
        if needs_repair and self._try(self._repaired_by_screen) and fallback and not self._current.on_screen.run.passed:
            self._go_back_to(fallback)
        for repairs_left in range(MAX_REPAIRS, -1, -1):
            passed, worst = self._emulate()
            fallback = self._current if passed else None if fallback is self._current else fallback
            if worst is None or not repairs_left or not self._try(partial(self._repaired_by_emulator, worst)):
                break
        if not passed and fallback:  # a repair that was not needed has made it worse
            self._go_back_to(fallback)
            self._emulate()
        # The gate tries a screen that has crashed again. A crash on Arm stands, since it may not show twice.
        kept = [one for one in self._current.evaluation.trials if one.outputs or not one.is_estimate]
        self._current.conversion.recordings += [self._result.keep(one.recording, one.file) for one in kept]
        return self._current.conversion

    def _try(self, repair: Callable[[], FloatBuild | None]) -> bool:
        """Goes on with the build that `repair` gives. If it gives none, or a tool fails on it, the last one stays."""
        built = None
        try:
            if built := repair():
                self._current = self._screened(built, self._finish(built))
            return bool(built)
        except Unavailable:
            raise
        except ToolError as error:
            say(f"  The repair is left out: {error.reason}")
        if built:  # it may have overwritten the files
            self._go_back_to(self._current)
        return False

    def _go_back_to(self, candidate: _Candidate) -> None:
        """A build repeats to the byte, so what has been run on it still holds."""
        self._current, candidate.conversion = candidate, self._finish(candidate.built)

    def _screened(self, built: FloatBuild, conversion: Conversion) -> _Candidate:
        job, crowded = self._result.job, [False]
        network = self._result.network(self._graphs, conversion.interface, lambda: built.source, self._workspace)

        @contextmanager
        def watched() -> Iterator[Session]:
            backend, files = self._result.backend, self._result.files
            with backend.open_screen(built.source, files, conversion.interface, self._workspace) as session:
                yield session
                crowded[0] = session.remote.is_crowded()

        self._drop_begun()
        network = replace(network, on_screen=watched, begun=self._begun)
        model = single_calls(network, self._graphs.model, self._references)
        indices = (
            conversion.gate_samples
            if network.asks_for_fp16
            else self._samples.few(conversion.gate_samples, FEW_SAMPLES)
        )
        places = [Screen()] if network.asks_for_fp16 else [] if self._result.backend.has_layer_switch else [Host()]
        limits = merged_limits(job.precision), self._workspace, arm_limits(job.precision)
        if job.emulate != "never" and (session := begun_in(self._emulator, model, indices, self._workspace)):
            self._begun[self._emulator.name] = session
        return _Candidate(built, conversion, evaluate(model, indices, places, *limits), crowded[0])

    def _drop_begun(self) -> None:
        """Each build has a dictionary of its own, so that no other can take its session."""
        for session in self._begun.values():
            session.close()
        self._begun.clear()
        self._begun = {}

    def _emulate(self) -> tuple[bool, int | None]:
        """Whether the build passes on the emulator, and its worst sample there if a repair is due."""
        current = self._current
        if self._result.job.emulate == "never":
            return True, None
        if not current.on_arm:
            current.evaluation.run_in(self._emulator)
        if any(one.recording.crash for one in current.on_arm):
            return False, None
        errors = {index: error for one in current.on_arm for index, error in one.errors.items()}
        worst, passed = max(errors, key=errors.__getitem__), all(one.run.passed for one in current.on_arm)
        noticeable = max(NOTICEABLE, BEYOND_THE_SCREEN * max(current.on_screen.errors.values()))
        stands_out = self._result.job.precision == "fp16" and errors[worst] > noticeable
        return passed, worst if stands_out or not passed else None

    def _repaired_by_screen(self) -> FloatBuild | None:
        backend, built, conversion = self._result.backend, self._current.built, self._current.conversion
        if not backend.has_layer_switch:
            return self._fitted_into_fp16()
        if not self._may_switch_layers:
            return None
        files, kept = backend.model_files(built.folder), set(conversion.kept_in_fp32)
        with (
            working("Looking for the layers that fp16 breaks"),
            backend.open_screen(built.source, files, built.build.interface, self._workspace) as screen,
        ):
            indices = conversion.gate_samples
            return self._keeping(fp32_layers.by_screen(screen, self._samples.stored, indices, self._references, kept))

    def _repaired_by_emulator(self, worst: int) -> FloatBuild | None:
        network = self._current.evaluation.model.networks[ALONE]
        if not self._result.backend.has_layer_switch:
            return self._fitted_into_fp16()
        if not self._may_switch_layers:
            return None
        with working(f"Comparing each layer on {self._emulator.describe()}"):
            layers = network.layer_errors(self._emulator, self._samples.stored[worst])
        return self._keeping(fp32_layers.by_own_error(layers, set(self._current.conversion.kept_in_fp32)))

    @property
    def _may_switch_layers(self) -> bool:
        return "fp32_layers" not in self._result.job.skip_repairs

    def _keeping(self, layers: set[str]) -> FloatBuild | None:
        if layers <= set(self._current.conversion.kept_in_fp32):
            return None
        built = self._current.built
        return replace(built, source=replace(built.source, in_fp32=layers))

    def _fitted_into_fp16(self) -> FloatBuild | None:
        if self._fitted:
            return None
        self._fitted, before = True, self._current.built
        built = self._search.fitted_into_fp16(before.source.route, before.left_out)
        return replace(built, left_out=before.left_out | built.left_out) if isinstance(built, FloatBuild) else None
