"""Saving a session's outputs, so that a later step can judge them."""

from collections.abc import Sequence
from pathlib import Path

from paritygate.pipeline._support.arrays import write_samples
from paritygate.pipeline._support.files import sha256
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.places.session import Session
from paritygate.schemas.records import Recording


def record(
    session: Session, samples: Samples, indices: Sequence[int], path: Path, title: str = "Running the build"
) -> Recording:
    """Runs those samples and writes their outputs to `path`."""
    write_samples(path, session.run_all(samples.stored, indices, title))
    return Recording(samples=list(indices), sha256=sha256(path), ran_on=session.ran_on, options=session.options)
