"""The files that ship with `join`: its Python modules, and what `ship` lists."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline._support.files import identity, walk, write_json
from paritygate.pipeline._support.user_code.functions import SUPPLIED, import_roots, split_function
from paritygate.pipeline._support.user_code.watching import Reads
from paritygate.pipeline.model.exported import JOIN
from paritygate.schemas.bundle import JoinCode
from paritygate.schemas.jobs import ExportJob

JOIN_CODE = "join.json"


def listed_files(job: ExportJob) -> Reads:
    """What `ship` lists, as if it had been read, so that a change in it makes the release stale."""
    listed = Reads()
    for entry in job.ship:
        path, key = Path(os.path.abspath(entry)), f"models.{job.model}.ship"
        if Path.cwd() not in path.parents:
            raise UserError(
                f"{key}: {entry} is not inside the project, so it has no place in the release. "
                "Copy or link it into the project, and have `join` read it there."
            )
        if not path.exists():
            raise UserError(f"{key}: {entry} does not exist. Correct the path, or remove it.")
        for file in _within(path, key, listed.folders) if path.is_dir() else [path]:
            listed.files[str(file)] = identity(file)
    return listed


def _within(folder: Path, key: str, visited: set[str]) -> Iterator[Path]:
    """A folder's files, but for hidden ones. A link may lead anywhere, so it ships only if it is listed itself."""

    def is_wanted(path: Path) -> bool:
        if (wanted := not path.name.startswith((".", "__pycache__"))) and path.is_symlink():
            raise UserError(
                f"{key}: {os.path.relpath(path)} is a link. To ship what it leads to, list the files one by one."
            )
        visited.update([str(path)] * (wanted and path.is_dir()))
        return wanted

    visited.add(str(folder))
    return filter(is_wanted, walk(folder, is_wanted))


def keep_its_files(job: ExportJob, reads: Reads, listed: Reads, folder: Path) -> None:
    """Copies them into the model's `folder`. It raises UserError if the function has opened any other file."""
    assert job.join
    places = {file: _place_of(Path(file), name) for file, name in reads.imported.items()}
    places |= {file: Path(file).relative_to(Path.cwd()) for file in listed.files}
    known = {os.path.realpath(file) for file in places}
    made = {file for file, earlier in reads.written.items() if not earlier}
    if others := sorted(one for one in reads.opened - made if os.path.realpath(one) not in known):
        raise _not_listed(job, [os.path.relpath(one) if _is_in_project(Path(one)) else one for one in others])
    for file, place in places.items():
        if (copy := folder / JOIN / place).exists():
            raise UserError(f"join: {file} would ship as {place}, as another of its files does. Rename one of them.")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    write_json(folder / JOIN_CODE, _join_code(job, reads.imported))


def _is_in_project(path: Path) -> bool:
    return path.is_relative_to(Path.cwd())


def _import_root(file: Path, name: str) -> Path:
    """The folder from which that file is the module `name`."""
    return file.parents[name.count(".") + (file.stem == "__init__")]


def _place_of(file: Path, name: str) -> Path:
    """A module keeps its place in the project. One from outside goes to the top, with its packages."""
    root = _import_root(file, name)
    return file.relative_to(Path.cwd() if _is_in_project(root) else root)


def _join_code(job: ExportJob, imported: dict[str, str]) -> JoinCode:
    assert job.join
    if job.join in SUPPLIED:
        return JoinCode(join=job.join, roots=[])
    module, function = split_function(job.join)
    names = {os.path.realpath(file): name for file, name in imported.items()}
    if module.endswith(".py"):
        name = names.get(os.path.realpath(module), "")
        module = name if "." in name else name and Path(module).stem
    if module not in {*imported.values(), *(Path(file).stem for file in imported)}:
        raise UserError(
            f"join: {job.join} is in an installed package, which cannot ship. Write a join.py in the project that "
            f"imports `{function}` from it, and set `join: join.py:{function}`."
        )
    used = {_import_root(Path(file), name) for file, name in imported.items()}
    in_order = [*(Path(os.path.abspath(root)) for root in import_roots(job.join, job.code)), *sorted(used)]
    roots = [root.relative_to(Path.cwd()).as_posix() for root in in_order if root in used and _is_in_project(root)]
    return JoinCode(join=f"{module}:{function}", roots=list(dict.fromkeys([*roots, "."])))


def _not_listed(job: ExportJob, files: list[str]) -> UserError:
    fix = f"List what the release needs, as in `ship: [{', '.join([*job.ship, *files[:6]])}]`"
    if any(map(os.path.isabs, files)):
        fix = "Copy what the release needs into the project, and list it under `ship`"
    return UserError(
        f"models.{job.model}.ship: {job.join} reads {some(files)}, which would not be in the release. "
        f"{fix}. Whoever gets the release can read those files, so keep `join` from reading any that are private."
    )
