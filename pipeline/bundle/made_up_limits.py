"""The limits within which a device must repeat a target's own outputs for made-up inputs.

Made-up inputs are not like the samples, so the same rounding may weigh more on them. How far the target is from the
reference on those very inputs shows how much, and each limit leaves room for that.
"""

from collections.abc import Sequence

import numpy as np

from paritygate.pipeline.gate.limits import limits_of
from paritygate.schemas.limits import Limits, OutputLimits
from paritygate.schemas.verdict import OutputFigures, Run

LEAST_MARGIN = 1.5  # two int8 runs that round independently differ by √2 times the error of one
MOST_MARGIN = 20.0  # about how much noisier fp16 arithmetic is than fp16 weights alone
MOST_ERROR = 0.8  # an output that ignores its input scores 1
LEAST_SHARE = 0.3  # of a cosine or an agreement
# On made-up inputs most decisions are near-ties, and a few vectors cannot tell a recurring error from noise.
_LEFT_OUT = {"min_agreement", "min_sample_agreement", "max_systematic_error", "min_metric", "max_metric_drop"}


def made_up_limits(base: Limits, noise: Run | None, gated: Sequence[Run]) -> Limits:
    """`base` holds for real samples. `noise` is the target against the reference on the made-up inputs, if known.

    `gated` are the gate's runs on the real samples in the places that the limits are for, this computer's first.
    """
    general = base.model_dump(exclude_none=True, exclude=_LEFT_OUT | {"outputs"})
    outputs = {}
    for name in dict.fromkeys(_output_of(one) for one in (noise or gated[0]).outputs):
        stated, figures = limits_of(base, name), _figures(noise, name) if noise else []
        are_ids = not any(
            check.name == "max_error" for one in figures or _figures(gated[0], name) for check in one.checks
        )
        own = {key: one for key, one in stated.items() if key not in _LEFT_OUT or (are_ids and key == "min_agreement")}
        errors = [max(one.error for one in found) for run in gated if (found := _figures(run, name))] or [0.0]
        here = max(errors[0], 1e-9)
        margin = np.clip(stated["max_error"] / here, LEAST_MARGIN, MOST_MARGIN)
        margin = max(margin, LEAST_MARGIN * max(errors) / here) if errors[0] and not are_ids else margin
        for check in (check for one in figures for check in one.checks if check.name in own):
            own[check.name] = _with_room(check.name, own[check.name], check.value, float(margin))
        outputs[name] = OutputLimits.model_validate(own)
    return Limits.model_validate(general | {"outputs": outputs})


def _with_room(name: str, limit: float, noise: float, margin: float) -> float:
    if name.startswith("min_"):  # a cosine falls with the square of the error
        lost = (1 - noise) * (margin**2 if name == "min_cosine" else LEAST_MARGIN)
        return min(limit, max(float(np.floor(1000 * (1 - lost)) / 1000), LEAST_SHARE))
    wanted = float(f"{margin * noise:.2g}")
    return max(limit, min(wanted, MOST_ERROR) if name == "max_error" else wanted)


def _output_of(figures: OutputFigures) -> str:
    """A table's score and class columns have figures of their own."""
    return figures.name.partition(", column ")[0]


def _figures(run: Run, output: str) -> list[OutputFigures]:
    return [one for one in run.outputs if _output_of(one) == output]
