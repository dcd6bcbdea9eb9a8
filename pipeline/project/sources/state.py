"""Recording the hashes of what a stage reads, and comparing them with those files later."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from paritygate.pipeline._support import versions
from paritygate.pipeline._support.errors import GateError
from paritygate.pipeline._support.files import digests, identity
from paritygate.pipeline._support.user_code.packages import owners
from paritygate.pipeline._support.user_code.watching import Reads
from paritygate.pipeline.project.layout import ARTIFACTS
from paritygate.pipeline.project.sources.code import code_files
from paritygate.pipeline.project.sources.hash_cache import FileCache
from paritygate.pipeline.project.sources.named_files import data_files, module_files
from paritygate.schemas.jobs import SourceJob
from paritygate.schemas.records import ABSENT, Sources

_MADE_BY_A_RUN = {ARTIFACTS.name, "dvc.lock", "__pycache__"}


class SourceWatch:
    """Records a stage's sources. It is made before the stage reads anything."""

    def __init__(self, job: SourceJob) -> None:
        self._job, self._facts = job, FileCache()
        self._data = _identities(data_files(job, self._facts))
        self._code = self._facts.hashes(code_files(job.code))

    def finish(self, reads: Reads | None) -> Sources:
        """The hashes of the very bytes that were read. `reads` is what the user's code opened, if any ran.

        It raises GateError if a file changed meanwhile.
        """
        reads = reads or Reads()
        packages, unowned = owners(reads.installed | reads.files.keys())
        files = self._inputs_among(unowned, reads)
        names = [*map(_name, files), *(f"{_name(folder)}/" for folder in reads.folders if not _is_scratch(folder))]
        data = digests([path for path in self._data if path.is_file()])
        sources = Sources(
            job=job_digest(self._job),
            token=self._job.token,
            data={path.as_posix(): digest for path, digest in data.items()},
            code=self._code,
            read=_read_state(names, self._facts),
            packages=_versions(packages - {"paritygate"}),
            modules=module_files(self._job, reads.modules),
            home=_home(names),
        )
        # Only now, after the hashing: a file that is as it was before has held the same bytes throughout.
        if changed := next(self._changes(files, reads, sources), None):
            raise GateError(
                f"{changed} changed while it was being read, so nothing is made from it. "
                "Run `dvc repro` again when nothing writes to it."
            )
        return sources

    def _inputs_among(self, files: list[str], reads: Reads) -> list[str]:
        """Without the job's data, which is recorded apart, the stage's own outputs, and temporary files."""
        known = reads.preloaded | {os.path.abspath(path) for path in self._data}
        temporary = {file for file, earlier in reads.written.items() if not earlier and not os.path.isfile(file)}
        own = (ARTIFACTS / self._job.model).absolute()
        files = [file for file in files if not _is_scratch(file)]
        return [file for file in set(files) - known - temporary if not Path(file).is_relative_to(own)]

    def _changes(self, files: list[str], reads: Reads, sources: Sources) -> Iterator[str]:
        now = _identities([*self._data, *data_files(self._job, self._facts)])
        yield from (str(path) for path, state in now.items() if self._data.get(path) != state)
        for file in sorted(reads.files.keys() & files):
            if file in reads.written:  # the code may fill a cache of its own, but not replace what it has read
                is_same = reads.written[file] in (None, sources.read[_name(file)])
            else:
                is_same = reads.files[file] == _identity(Path(file))
            if not is_same:
                yield _name(file)


def current_state(job: SourceJob, recorded: Sources, facts: FileCache) -> Sources:
    """The same sources as they are now, with any file that the job's settings have come to name."""
    return Sources(
        job=job_digest(job),
        token=recorded.token,
        data=facts.hashes([path for path in data_files(job, facts) if path.is_file()]),
        code=facts.hashes(code_files(job.code)),
        read=_read_state(recorded.read, facts),
        packages=_versions(recorded.packages),
        modules=module_files(job, recorded.modules),
        home=_home(recorded.read),
    )


def differences(recorded: Sources, now: Sources) -> Iterator[str]:
    """The name of each file or package that differs."""
    for part in "data", "code", "read", "packages", "modules":
        before, after = getattr(recorded, part), getattr(now, part)
        yield from (name for name in before | after if before.get(name) != after.get(name))
    if recorded.job != now.job:
        yield "the settings or a tool's version"
    if recorded.home != now.home:
        yield "the project's place"


def job_digest(job: SourceJob) -> str:
    return hashlib.sha256(job.model_dump_json(exclude={"token"}).encode()).hexdigest()


def _identities(paths: Iterable[Path]) -> dict[Path, tuple[int, ...] | None]:
    return {path: _identity(path) for path in paths}


def _identity(path: Path) -> tuple[int, ...] | None:
    return identity(path) if os.path.exists(path) else None


def _name(path: str) -> str:
    """The path from the project's folder, or the absolute one for a file outside it."""
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else path


def _home(names: Iterable[str]) -> str | None:
    """The project's folder, if a file outside it was read. After a move, that path may lead to another file."""
    return str(Path.cwd()) if any(map(os.path.isabs, names)) else None


def _versions(packages: Iterable[str]) -> dict[str, str]:
    return {name: versions.installed_version(name) or ABSENT for name in sorted(packages)}


def _read_state(names: Iterable[str], facts: FileCache) -> dict[str, str]:
    """The hash of each file. A name that ends in a slash is a folder, and gets the hash of its entries' names."""
    paths = {name: Path(name) for name in sorted(names)}
    readable = [path for path in paths.values() if os.path.isfile(path) and os.access(path, os.R_OK)]
    hashes = facts.hashes(readable)
    return {name: _listing(path) if name.endswith("/") else hashes.get(name, ABSENT) for name, path in paths.items()}


def _listing(folder: Path) -> str:
    if not folder.is_dir():
        return ABSENT
    names = sorted(name for name in os.listdir(folder) if name not in _MADE_BY_A_RUN and not name.startswith("."))
    return hashlib.sha256(os.fsencode("/".join(names))).hexdigest()


def _is_scratch(path: str) -> bool:
    """Whether an absolute path is in one of the scratch, log and cache folders under artifacts/."""
    return path.startswith(f"{ARTIFACTS.absolute()}{os.sep}_")
