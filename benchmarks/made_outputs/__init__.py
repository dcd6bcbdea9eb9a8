"""Correct and faulty outputs of kinds that the measured corpus lacks. Each is labelled by how it is made."""

from collections.abc import Iterator

import numpy as np

from benchmarks.made_outputs import dense, discrete, rows
from benchmarks.made_outputs.making import Case

FAMILIES = [
    dense.keypoints,
    dense.depth,
    dense.flow,
    dense.audio,
    dense.near_empty,
    discrete.masked_logits,
    discrete.integer_masks,
    discrete.class_numbers,
    discrete.tokens,
    discrete.text_lines,
    rows.top_k,
    rows.queries,
    rows.anchors,
]


def cases(seed: int = 0) -> Iterator[tuple[str, Case]]:
    """Each case with its family's name."""
    for place, family in enumerate(FAMILIES):
        yield from ((family.__name__, case) for case in family(np.random.default_rng([seed, place])))
