"""An output may gain or lose silence: zeros, or more of a constant, such as a spectrogram's floor or a padding."""

import numpy as np

from paritygate.pipeline._support.arrays import Array, rms
from paritygate.pipeline.gate.allowances.base import Allowance, Gap

QUIET = 0.05  # of the sample's standard deviation
LONGEST = 0.5  # of its length


def forgives(gap: Gap) -> Array | None:
    level = min(rms(gap.steps - rest) for rest in (0, *gap.neighbours))
    is_quiet = level <= (0 if gap.are_ids else QUIET * np.std(gap.expected, dtype=float))
    return gap.found if is_quiet and len(gap.steps) <= LONGEST * len(gap.expected) else None


RULE = Allowance("silence", "samples that gained or lost silence or padding", Gap, forgives)
