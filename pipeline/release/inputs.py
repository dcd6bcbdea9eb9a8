"""All that a model's release is made from, as its manifest records it: settings, code, data and tool versions."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from paritygate.pipeline.settings.jobs import ModelJobs
from paritygate.schemas.records import ABSENT, Sources

OUTSIDE = "(outside the project)"
_TOKENS: dict[str, Any] = {"token": True, "labels": {"token"}}


@dataclass(frozen=True)
class Inputs:
    """A model's jobs, and what each of its `sources` has read."""

    jobs: ModelJobs
    stages: Sequence[Sources]

    @property
    def exported(self) -> Sources:
        return self.stages[1]

    @property
    def checkpoint_digest(self) -> str:
        """The checkpoint's SHA-256. For several files, that of their own in hexadecimal, sorted and joined."""
        data, paths = self.exported.data, [PurePath(one.checkpoint) for one in self.jobs.export.networks.values()]
        own = sorted(one for name, one in data.items() if any(map(PurePath(name).is_relative_to, paths)))
        return own[0] if len(own) == 1 else hashlib.sha256("".join(own).encode()).hexdigest()

    @property
    def read_files(self) -> dict[str, str]:
        """SHA-256 by name of the user's modules, and of the other files that the model's own code opened.

        What a `preprocess` or a `metric` function opens may be named after a sample, so none of that is listed.
        """
        read = self._read_beside_the_data
        return _shareable({name: one for name, one in read.items() if name in self.exported.read or _is_module(name)})

    @property
    def _read_beside_the_data(self) -> dict[str, str]:
        data = {os.path.abspath(name) for stage in self.stages for name in stage.data}
        read = {name: digest for stage in self.stages for name, digest in stage.read.items() if digest != ABSENT}
        return {name: one for name, one in read.items() if not name.endswith("/") and os.path.abspath(name) not in data}

    @property
    def packages(self) -> dict[str, str]:
        """The version of each package that the user's code imported."""
        return dict(sorted(item for stage in self.stages for item in stage.packages.items()))

    @property
    def digest(self) -> str:
        """One hash of it all, which `verify --current` compares."""
        jobs = {"@".join(key): job.model_dump(mode="json", exclude=_TOKENS) for key, job in self.jobs.by_step().items()}
        named = [stage.data | stage.code for stage in self.stages]
        return hashlib.sha256(
            json.dumps([jobs, named, _shareable(self._read_beside_the_data), self.packages], sort_keys=True).encode()
        ).hexdigest()


def _is_module(name: str) -> bool:
    return name.endswith((".py", ".so"))


def _shareable(files: Mapping[str, str]) -> dict[str, str]:
    """A manifest holds no absolute path, and is the same wherever the files lie."""
    named, taken = {}, Counter[str]()
    for digest, name in sorted((digest, name) for name, digest in files.items()):
        short = f"{OUTSIDE} {PurePath(name).name}" if PurePath(name).is_absolute() else name
        taken[short] += 1
        named[short if taken[short] == 1 else f"{short} ({taken[short]})"] = digest
    return dict(sorted(named.items()))
