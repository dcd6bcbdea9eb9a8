"""Making a build right in a phone's fp16 arithmetic: screen it, emulate it, repair what breaks, and try again."""

import math
from collections.abc import Callable
from dataclasses import replace

from paritygate.pipeline._support.arrays import read_samples, select
from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import say, working
from paritygate.pipeline.devices.arm64 import Arm64
from paritygate.pipeline.gate.arm_limits import arm_limits, for_the_hardest
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.runs import errors_by_sample, judge_run
from paritygate.pipeline.workflows.convert.routes import FloatBuild, RouteSearch
from paritygate.pipeline.workflows.phone import fewest_layers
from paritygate.pipeline.workflows.phone.choosing import WHEN_IN_DOUBT, hardest_first
from paritygate.pipeline.workflows.phone.emulating import Emulator
from paritygate.pipeline.workflows.recording import record
from paritygate.pipeline.workflows.results import Converted, Graphs
from paritygate.schemas.records import Conversion

JUDGED_SAMPLES = 8  # of the screen's, the hardest; the gate then judges them all
MAX_REPAIRS = 3  # that the emulator calls for; each costs another run on it
# Within the limits, an error is still worth a repair if it is far more than rounding explains. Sound builds reach 12.
NOTICEABLE, BEYOND_THE_SCREEN = 0.03, 25


class Hardening:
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
        if self._screen() or not self._screen_passed:
            was_right = self._screen_passed
            if self._adopt(self._repaired_by_screen()) and was_right and not self._screen_passed:
                self._adopt(built)
        right = None  # the latest build that the emulator has passed
        for repairs_left in range(MAX_REPAIRS, -1, -1):
            passed, worst = self._emulate()
            right = self._built if passed else right
            if worst is None or not repairs_left or not self._adopt(self._repaired_by_emulator(worst)):
                break
        if not passed and self._adopt(right):  # a repair that was only to leave more room has made it worse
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
        return self._conversion if is_right or not (built := self._fitted_into_fp16()) else self._finish(built)

    def _adopt(self, built: FloatBuild | None) -> bool:
        if built is None:
            return False
        self._built, self._conversion = built, self._finish(built)
        self._screen()
        return True

    def _screen(self) -> bool:
        """Records the screen's outputs and ranks the samples. It returns whether a value came near overflow."""
        result, conversion, indices = self._result, self._conversion, self._conversion.gate_samples
        source, strains = self._built.source, self._graphs.ranges.samples
        try:
            with result.backend.open_screen(source, result.files, conversion.interface, self._workspace) as session:
                conversion.screen = record(session, self._samples, indices, result.simulated, "Screening in fp16")
                is_crowded: bool = session.child.call("is_crowded")
        except ToolError as error:  # that says nothing of the model, and the emulator may still run it
            conversion.screen, self._screen_passed = None, True
            conversion.warnings.append(
                f"The fp16 screen could not run: {self._search.outcome_of(error, source.route)}."
            )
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
            return False, None
        emulator = Emulator(self._device, self._graphs, self._workspace, result.job.emulate == "on request")
        emulation = emulator.run(result.runnable(self._conversion.interface), self._ranked, result.emulated, budgets)
        self._conversion.emulation = emulation
        if not emulation.recording:
            return False, None
        outputs, indices = read_samples(result.emulated), emulation.recording.samples
        limits = for_the_hardest(self._limits, len(indices), len(self._ranked))
        errors = errors_by_sample(self._references, outputs, indices)
        worst = max(errors, key=errors.__getitem__)
        stands_out = result.job.precision == "fp16" and errors[worst] > max(
            NOTICEABLE, BEYOND_THE_SCREEN * self._screen_error
        )
        passed = judge_run(self._references, outputs, indices, limits).passed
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
            return self._keeping(fewest_layers.by_screen(screen, self._samples.stored, indices, self._references, kept))

    def _repaired_by_emulator(self, worst: int) -> FloatBuild | None:
        result, conversion = self._result, self._conversion
        if not result.backend.has_layer_switch:
            return self._fitted_into_fp16()
        if not self._may_switch_layers:
            return None
        model, sample = result.runnable(conversion.interface), self._samples.stored[worst]
        try:
            with working(f"Comparing each layer on {self._device.describe()}"):
                layers = result.backend.layer_errors(model, sample, self._device, self._workspace)
        except ToolError as error:
            say(f"  The layers could not be compared: {error.reason}")
            return None
        return self._keeping(fewest_layers.by_own_error(layers, set(conversion.kept_in_fp32)))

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
