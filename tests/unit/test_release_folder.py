"""`convert` replaces a release within its own folder, and loses nothing however it is interrupted."""

import itertools
from contextlib import suppress
from pathlib import Path

import pytest

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.release.folder import install, working_within


def fill(folder, mark):
    (folder / "target").mkdir(parents=True)
    for name in "manifest.json", "README.md", "target/model":
        (folder / name).write_text(mark)


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_text() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("renames", range(8))
def test_an_interruption_leaves_one_release_whole(tmp_path, monkeypatch, renames):
    monkeypatch.setattr("paritygate.pipeline.release.folder._require_only_a_release", lambda out: None)
    fill(tmp_path, "old")
    real, count = Path.rename, itertools.count()

    def rename(path, to):
        if next(count) == renames:
            raise KeyboardInterrupt
        return real(path, to)

    with suppress(KeyboardInterrupt), working_within(tmp_path) as work:
        fill(work, "new")
        monkeypatch.setattr(Path, "rename", rename)
        install(work, tmp_path)
    assert contents(tmp_path) == dict.fromkeys(
        ["manifest.json", "README.md", "target/model"], "new" if renames == 7 else "old"
    )


def test_a_folder_in_use_or_with_other_files_is_refused(tmp_path):
    with working_within(tmp_path / "a/b"), pytest.raises(UserError, match="Another conversion"):
        working_within(tmp_path / "a/b").__enter__()
    assert not any(tmp_path.iterdir())
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match=r"notes\.txt is no part of a release"):
        working_within(tmp_path).__enter__()
    assert contents(tmp_path) == {"notes.txt": "mine"}
