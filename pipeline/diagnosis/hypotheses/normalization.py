"""The image is scaled or shifted. The values are recovered by fitting the reference to the candidate."""

from collections.abc import Iterator

import numpy as np

from paritygate.pipeline._support.arrays import Array, rms
from paritygate.pipeline.diagnosis.case import Case, Change, on_input
from paritygate.pipeline.diagnosis.evidence import Evidence, Finding, yardstick
from paritygate.pipeline.diagnosis.wording import collapse, describe_constants
from paritygate.schemas.ports import Port
from paritygate.schemas.verdict import Cause

_MEAN, _STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
# (mean, norm) on 0-255 pixels, as people write them rightly or wrongly.
_USUAL = [
    (0, 1),
    (0, 1 / 255),
    (127.5, 1 / 127.5),
    (127.5, 1),
    (0.5, 2),
    (0.5, 0.5),
    (_MEAN * 255, 1 / (_STD * 255)),
    (_MEAN * 255, 1),
    (_MEAN * 255, 1 / 255),
    (_MEAN, _STD),
    (_MEAN, 1 / _STD),
]
FIT_SAMPLES, FIT_STEPS, FIT_VALUES = 3, 8, 20_000
SMALLEST_GAIN = 1e-3  # dividing by 255 twice gives 4e-3; much less is an input that is ignored, not scaled


def test(case: Case) -> Iterator[Finding]:
    if not case.lab or not case.lab.source or not case.comparable >= set(case.expected):
        return
    for port in case.images:
        channels = case.inputs[0][port.name].shape[3 if port.layout == "nhwc" else 1]
        if port.dtype == "float32" and channels <= 4:
            yield from _Fit(case, port, channels).findings()


class _Fit:
    """Fits a `shift`, which is a gain and an offset for each channel, to the input that the model should get."""

    def __init__(self, case: Case, port: Port, channels: int) -> None:
        self.case, self.port, self.ones = case, port, np.ones(channels)
        self.mean = self.ones * (port.pixels.mean if port.pixels else 0)
        self.norm = self.ones * (port.pixels.norm if port.pixels else 1)
        # The first layer is all but linear in the input, and quick to run. The outputs are the second best.
        self._entry = case.layers.entry if len(case.ports) == 1 else None
        assert case.lab
        self._first_layer = self._entry and case.lab.resources.enter_context(self._entry.open_reference())

    def findings(self) -> Iterator[Finding]:
        usual = list(self._usual_shifts())
        start = min([np.stack([self.ones, 0 * self.ones]), *usual], key=lambda shift: rms(self._residual(shift)))
        evidence = self.case.reproduced_by(self._change(shift := start))
        if not evidence or evidence.after > self.case.scales.noise() / 4:
            fitted = self._refined(start)
            better = self.case.reproduced_by(self._change(fitted), fitted=True)
            if better and fitted[0].min() > SMALLEST_GAIN and (not evidence or better.after < evidence.after / 2):
                shift, evidence = fitted, better
        if evidence:
            yield self._finding(shift, f"Doing the same to the reference reproduces it ({evidence})", evidence)
        elif self.case.precision == "int8":  # inputs outside the calibrated range are clipped, which no fit follows
            for shift in usual:
                if evidence := self.case.removed_by(self._change(_inverse(shift))):
                    yield self._finding(shift, f"Undoing that mends it ({evidence})", evidence)
                    return

    def _usual_shifts(self) -> Iterator[Array]:
        for mean, norm in _USUAL:
            if len(self.ones) == 3 or np.ndim(mean) == 0:
                instead = np.stack([norm / self.norm, (self.mean - mean) * norm])
                on_top = np.stack([self.ones * norm, self.ones * -mean * norm])
                yield from (instead, _inverse(instead), on_top)

    def _change(self, shift: Array) -> Change:
        return on_input(self.port, lambda image: image * shift[0, :, None, None] + shift[1, :, None, None])

    def _residual(self, shift: Array) -> Array:
        case = self.case
        assert case.lab and case.lab.source
        if self._entry and self._first_layer:
            (values,) = self._first_layer.run(self._change(shift)(case.inputs[0])).values()
            return np.nan_to_num((values - self._entry.got.astype(float)).ravel(), nan=1e6, posinf=1e6, neginf=1e6)
        predicted, pieces = case.run(case.lab.source, self._change(shift), FIT_SAMPLES), []
        for part in case.parts:
            got = part.of(case.got[part.output])
            difference = (part.of(predicted[part.output]) - got[:FIT_SAMPLES]).ravel() / yardstick(got)
            pieces.append(difference[:: len(difference) // FIT_VALUES + 1])
        return np.nan_to_num(np.concatenate(pieces), nan=1e6, posinf=1e6, neginf=1e6)

    def _refined(self, shift: Array) -> Array:
        """Gauss-Newton, given up as soon as a step gains little."""
        residual, size = self._residual(shift), rms(self.case.inputs[0][self.port.name])
        for _ in range(FIT_STEPS):
            steps = 0.01 * np.stack([np.abs(shift[0]), np.abs(shift[0]) * size + 0.1 * np.abs(shift[1])])
            nudges = np.diag(steps.ravel()).reshape(-1, *shift.shape)
            slopes = np.stack([self._residual(shift + nudge) - residual for nudge in nudges], 1)
            move = np.linalg.lstsq(slopes, -residual, rcond=1e-4)[0].reshape(shift.shape) * steps
            tries = [(shift + move * share, self._residual(shift + move * share)) for share in (1, 0.4)]
            moved, left = min(tries, key=lambda one: rms(one[1]))
            if rms(left) > 0.95 * rms(residual):
                return moved if rms(left) < rms(residual) else shift
            shift, residual = moved, left
        return shift

    def _finding(self, shift: Array, shown: str, evidence: Evidence) -> Finding:
        gain, offset = shift
        seen = describe_constants(self.mean - offset / (gain * self.norm), self.norm * gain)
        right = describe_constants(self.mean, self.norm)
        message = f'Input "{self.port.name}" is in effect normalised with {seen}. {shown}.{collapse(self.case)}'
        undone = describe_constants(self.mean + offset / self.norm, self.norm / gain)
        fix = f"Normalise exactly once, with {right}. If the difference is inside the file, feed it with {undone}."
        return Finding(Cause(kind="normalization", message=message, fix=fix), evidence.after)


def _inverse(shift: Array) -> Array:
    return np.stack([1 / shift[0], -shift[1] / shift[0]])
