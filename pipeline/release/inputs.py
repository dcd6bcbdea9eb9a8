"""One hash over all that a model's release is made from: settings, code, data and tool versions."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from paritygate.pipeline.calibration.listing import set_files
from paritygate.pipeline.files import sha256


def inputs_digest(jobs: Mapping[Path, str]) -> str:
    """`jobs` are the model's job files, as text by path."""
    parsed = {path.as_posix(): json.loads(text) for path, text in jobs.items()}
    paths = [Path(job[key]) for job in parsed.values() for key in ("checkpoint", "calibration") if key in job]
    files = {file.as_posix(): sha256(file) for path in paths for file in set_files(path) if file.exists()}
    return hashlib.sha256(json.dumps([parsed, files], sort_keys=True).encode()).hexdigest()
