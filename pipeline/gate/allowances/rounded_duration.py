"""A predicted duration that rounds the other way adds or drops a frame or two, no louder than the sample's own."""

import numpy as np

from paritygate.pipeline._support.arrays import Array, rms
from paritygate.pipeline.gate.allowances.base import Allowance, Gap

FEW_FRAMES, FRAMES_SHARE = 2, 1 / 16  # so many frames, if they are at most this share of the sample
ANY_SHARE = 0.01  # a gap up to this share counts as rounding, whatever a frame is
LOUDER = 1.5  # times the sample's loudest stretch, for added frames not to be its own


def forgives(gap: Gap) -> Array | None:
    length, size = len(gap.expected), len(gap.steps)
    if not length or size > max(FEW_FRAMES, min(FEW_FRAMES * gap.frame, FRAMES_SHARE * length), ANY_SHARE * length):
        return None
    energy = np.append(0, np.square(gap.expected.reshape(length, -1), dtype=float).mean(1).cumsum())
    size = min(size, length)
    loudest = np.sqrt((energy[size:] - energy[:-size]).max() / size)
    return gap.found if gap.are_ids or rms(gap.steps) <= LOUDER * loudest else None


RULE = Allowance("rounded_duration", "samples that are a frame or two longer or shorter", Gap, forgives)
