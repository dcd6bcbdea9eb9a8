"""Whether a release's folder holds exactly what its manifest lists."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.files import read_json, sha256
from paritygate.pipeline.backends import BACKENDS
from paritygate.pipeline.release.migration import migrated
from paritygate.schemas.manifest import Manifest

MANIFEST = "manifest.json"
SUMS = "SHA256SUMS"
MAX_MANIFEST_BYTES = 200_000_000


def sums_text(folder: Path, manifest: Manifest) -> str:
    """The text of SHA256SUMS, which covers the manifest too."""
    digests = manifest.files | {MANIFEST: sha256(folder / MANIFEST)}
    return "".join(f"{digests[name]}  {name}\n" for name in sorted(digests))


def read_manifest(folder: Path) -> Manifest:
    """The release's manifest. A release may come from anywhere, so one that points outside its folder is refused."""
    path = folder / MANIFEST
    if not path.is_file() or path.stat().st_size > MAX_MANIFEST_BYTES:
        raise UserError(f"{folder} is not a release. Give the folder that holds {MANIFEST}.")
    manifest = read_json(path, Manifest, "Copy the release again, or upgrade paritygate.")
    targets = [target for one in [manifest, *manifest.parts.values()] for target in one.targets.values()]
    models = [*manifest.graph_files, *(name for target in targets for name in target.files)]
    for name in [*manifest.files, *manifest.targets, *models, MANIFEST, SUMS]:
        written = PurePosixPath(name)
        plain = not written.is_absolute() and ".." not in written.parts and "\0" not in name and "\\" not in name
        if not plain or not Path(os.path.realpath(folder / name)).is_relative_to(folder.resolve()):
            raise UserError(
                f"{path}: {name!r} leads outside the release. Copy it again, with `cp -rL` if it has links."
            )
    if unlisted := [name for name in models if name not in manifest.files]:
        raise UserError(f"{path} has no hash for {unlisted[0]!r}. Copy the release again.")
    if unknown := [target.backend for target in targets if target.backend not in BACKENDS]:
        raise UserError(f"{path} names the backend {unknown[0]!r}, which this paritygate lacks. Upgrade it.")
    return migrated(manifest)


def changes(folder: Path, manifest: Manifest) -> Iterator[str]:
    """A line for each file that is missing, changed or extra."""
    for name, digest in manifest.files.items():
        if not (folder / name).is_file():
            yield f"{name} is missing"
        elif sha256(folder / name) != digest:
            yield f"{name} has changed"
    if not (folder / SUMS).is_file():
        yield f"{SUMS} is missing"
    elif (folder / SUMS).read_bytes() != sums_text(folder, manifest).encode():
        yield f"{MANIFEST} or {SUMS} has changed"
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if (path.is_symlink() or not path.is_dir()) and name not in (*manifest.files, MANIFEST, SUMS):
            yield f"{name} is extra"
