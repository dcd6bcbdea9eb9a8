"""Saving a session's outputs, so that a later step can judge them."""

from collections.abc import Sequence
from pathlib import Path

from paritygate.pipeline._support.arrays import write_samples
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.places.session import Session
from paritygate.schemas.records import Recording
from paritygate.schemas.verdict import Role


def record(session: Session, samples: Samples, indices: Sequence[int], path: Path) -> Recording:
    """Runs those samples as the model's own run, and writes their outputs to `path`."""
    write_samples(path, session.run_all(samples.stored, indices, "Running the build"))
    return Recording(place=Role.MODEL.value, samples=list(indices), ran_on=session.ran_on, options=session.options)
