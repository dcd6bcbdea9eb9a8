"""Making a build right in a phone's fp16 arithmetic: screen it, emulate it, repair what breaks, and try again."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from paritygate.pipeline._support.arrays import read_samples, select
from paritygate.pipeline._support.errors import ToolError, Unavailable
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import say, working
from paritygate.pipeline.backends.layers import layer_errors
from paritygate.pipeline.convert import fp32_layers
from paritygate.pipeline.convert.converted import Converted
from paritygate.pipeline.convert.emulating import Emulator, outputs_file
from paritygate.pipeline.convert.routes import FloatBuild, RouteSearch
from paritygate.pipeline.evaluate.budget import WHEN_IN_DOUBT, hardest_first
from paritygate.pipeline.evaluate.recording import record
from paritygate.pipeline.gate.arm_limits import arm_limits, for_the_hardest
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.runs import errors_by_sample, judge_run
from paritygate.pipeline.model.exported import Graphs
from paritygate.pipeline.places.arm64 import Arm64
from paritygate.schemas.records import Conversion

JUDGED_SAMPLES = 8  # of the screen's, the hardest; the gate then judges them all
MAX_REPAIRS = 3  # that the emulator calls for; each costs another run on it
# Within the limits, an error is still worth a repair if it is far more than rounding explains. Sound builds reach 12.
NOTICEABLE, BEYOND_THE_SCREEN = 0.03, 25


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
        self._workspace, self._samples, self._device = workspace, graphs.model.samples, Arm64()
        self._references = graphs.model.references(result.job.kinds, result.job.size)
        self._limits, self._fitted, self._screen_error = arm_limits(result.job.precision), False, math.inf

    def run(self, built: FloatBuild, conversion: Conversion) -> Conversion:
        """The record of the last build, with what the screen and the emulator gave for it, right or wrong."""
        self._built, self._conversion = built, conversion
        if self._result.job.arithmetic == "fp32":
            return self._with_constants_that_fit()
        fallback = None  # the latest build that the emulator has passed, or else one that the screen has
        if self._screen() or not self._screen_passed:
            was_right = self._screen_passed
            if self._try(self._repaired_by_screen) and was_right:
                fallback = built
                if not self._screen_passed:
                    self._adopt(built)
        for repairs_left in range(MAX_REPAIRS, -1, -1):
            passed, worst = self._emulate()
            fallback = self._built if passed else fallback
            if worst is None or not repairs_left or not self._try(partial(self._repaired_by_emulator, worst)):
                break
        if not passed and fallback and fallback is not self._built:  # a repair that was not needed has made it worse
            self._adopt(fallback)
            self._emulate()
        return self._conversion

    def _with_constants_that_fit(self) -> Conversion:
        """In fp32 arithmetic only the file's constants are fp16, and this computer shows what that does."""
        result, indices = self._result, self._samples.few(self._conversion.gate_samples, JUDGED_SAMPLES)
        if result.backend.has_layer_switch:
            return self._conversion
        with result.backend.open(result.files, self._conversion.interface, "fp32", self._workspace) as session:
            outputs = [session.run(sample) for sample in select(self._samples.stored, indices)]
        is_right = judge_run(self._references, outputs, indices, merged_limits(result.job.precision)).passed
        if not is_right:
            self._try(self._fitted_into_fp16)
        return self._conversion

    def _try(self, repair: Callable[[], FloatBuild | None]) -> bool:
        """Goes on with the build that `repair` gives. If it gives none, or a tool fails on it, the last one stays."""
        before, built = self._built, None
        try:
            if built := repair():
                self._adopt(built)
            return bool(built)
        except Unavailable:
            raise
        except ToolError as error:
            say(f"  The repair is left out: {error.reason}")
        if built:  # it may have overwritten the files
            emulations = self._conversion.emulations
            self._adopt(before)
            self._conversion.emulations = emulations
        return False

    def _adopt(self, built: FloatBuild) -> None:
        self._built, self._conversion = built, self._finish(built)
        if self._result.job.arithmetic == "fp16":
            self._screen()

    def _screen(self) -> bool:
        """Records the screen's outputs and ranks the samples. It returns whether a value came near overflow."""
        result, conversion, indices = self._result, self._conversion, self._conversion.gate_samples
        source, strains = self._built.source, self._graphs.ranges.samples
        try:
            with result.backend.open_screen(source, result.files, conversion.interface, self._workspace) as session:
                conversion.screen = record(session, self._samples, indices, result.simulated, "Screening in fp16")
                is_crowded = session.remote.is_crowded()
        except ToolError:  # the gate tries it again, and fails unless an Arm CPU has run every sample
            conversion.screen, self._screen_passed = None, False
            self._ranked = hardest_first(dict.fromkeys(indices, 0.0), strains)
            return False
        outputs = read_samples(result.simulated)
        errors = errors_by_sample(self._references, outputs, indices)
        worst = sorted(range(len(indices)), key=lambda at: -errors[indices[at]])[:JUDGED_SAMPLES]
        run = judge_run(self._references, select(outputs, worst), select(indices, worst), self._limits)
        self._ranked, self._screen_passed = hardest_first(errors, strains), run.passed
        self._screen_error = max(errors.values())
        return is_crowded

    def _emulate(self) -> tuple[bool, int | None]:
        """Records the emulator's outputs. It returns whether they pass, and the worst sample if a repair is due."""
        result, budgets = self._result, 1 if self._screen_passed else WHEN_IN_DOUBT
        if result.job.emulate == "never":
            return True, None
        emulator = Emulator(self._device, self._graphs, result, self._workspace, result.job.emulate == "on request")
        emulations = emulator.run(result.runnable(self._conversion.interface), self._ranked, result.emulated, budgets)
        self._conversion.emulations, errors, passed = emulations, dict[int, float](), True
        for emulation in emulations:
            if not emulation.recording:
                return False, None
            outputs, indices = read_samples(outputs_file(result.emulated, emulation)), emulation.recording.samples
            limits = for_the_hardest(self._limits, len(indices), len(self._ranked))
            errors |= errors_by_sample(self._references, outputs, indices)
            passed &= judge_run(self._references, outputs, indices, limits).passed
        worst = max(errors, key=errors.__getitem__)
        noticeable = max(NOTICEABLE, BEYOND_THE_SCREEN * self._screen_error)
        stands_out = result.job.precision == "fp16" and errors[worst] > noticeable
        return passed, worst if stands_out or not passed else None

    def _repaired_by_screen(self) -> FloatBuild | None:
        backend, built = self._result.backend, self._built
        if not backend.has_layer_switch:
            return self._fitted_into_fp16()
        if not self._may_switch_layers:
            return None
        files, kept = backend.model_files(built.folder), set(self._conversion.kept_in_fp32)
        with (
            working("Looking for the layers that fp16 breaks"),
            backend.open_screen(built.source, files, built.build.interface, self._workspace) as screen,
        ):
            indices = self._conversion.gate_samples
            return self._keeping(fp32_layers.by_screen(screen, self._samples.stored, indices, self._references, kept))

    def _repaired_by_emulator(self, worst: int) -> FloatBuild | None:
        result, conversion = self._result, self._conversion
        if not result.backend.has_layer_switch:
            return self._fitted_into_fp16()
        if not self._may_switch_layers:
            return None
        model, sample = result.runnable(conversion.interface), self._samples.stored[worst]
        with working(f"Comparing each layer on {self._device.describe()}"):
            layers = layer_errors(result.backend, model, sample, self._device, self._workspace)
        return self._keeping(fp32_layers.by_own_error(layers, set(conversion.kept_in_fp32)))

    @property
    def _may_switch_layers(self) -> bool:
        return "fp32_layers" not in self._result.job.skip_repairs

    def _keeping(self, layers: set[str]) -> FloatBuild | None:
        if layers <= set(self._conversion.kept_in_fp32):
            return None
        return replace(self._built, source=replace(self._built.source, in_fp32=layers))

    def _fitted_into_fp16(self) -> FloatBuild | None:
        if self._fitted:
            return None
        self._fitted, before = True, self._built
        built = self._search.fitted_into_fp16(before.source.route, before.left_out)
        return replace(built, left_out=before.left_out | built.left_out) if isinstance(built, FloatBuild) else None
