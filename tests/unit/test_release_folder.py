"""`convert` replaces the release in a folder, and loses nothing however it is interrupted."""

import errno
import itertools
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.release.folder import destination

OLD = dict.fromkeys(["manifest.json", "README.md", "target/model"], "old")


def fill(folder, mark):
    (folder / "target").mkdir(parents=True)
    for name in "manifest.json", "README.md", "target/model":
        (folder / name).write_text(mark)


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_text() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def out(tmp_path, monkeypatch):
    """A folder with an earlier release."""
    monkeypatch.setattr("paritygate.pipeline.release.folder._require_only_a_release", lambda out, files: None)
    fill(tmp_path / "out", "old")
    return tmp_path / "out"


@pytest.mark.parametrize("renames", range(8))
def test_an_interruption_leaves_one_release_whole(out, monkeypatch, renames):
    real, count = Path.rename, itertools.count()

    def rename(path, to):
        if next(count) == renames:
            raise KeyboardInterrupt
        return real(path, to)

    with suppress(KeyboardInterrupt), destination(out) as folder:
        fill(folder.work / "new", "new")
        monkeypatch.setattr(Path, "rename", rename)
        folder.install(folder.work / "new")
    assert contents(out) == dict.fromkeys(OLD, "new" if renames == 7 else "old")


@pytest.mark.parametrize("name", ["notes.txt", "target/notes.txt", "README.md"])
def test_a_file_that_is_saved_meanwhile_stays_with_the_earlier_release(out, name):
    with pytest.raises(UserError, match=f"{name} was saved while"), destination(out) as folder:
        fill(folder.work / "new", "new")
        (out / name).write_text("mine")
        folder.install(folder.work / "new")
    assert contents(out) == OLD | {name: "mine"}


def test_a_killed_conversion_leaves_nothing_in_out_and_the_next_removes_its_work(out):
    program = """
import os, pathlib, sys
from paritygate.pipeline.release import folder
folder._require_only_a_release = lambda out, files: None
with folder.destination(pathlib.Path(sys.argv[1])) as held:
    (held.work / "samples.bin").touch()
    print(held.work, end="", flush=True)
    os.kill(os.getpid(), 9)
"""
    killed = subprocess.run([sys.executable, "-c", program, out], capture_output=True, text=True)
    assert killed.returncode == -signal.SIGKILL and Path(killed.stdout, "samples.bin").exists()
    assert contents(out) == OLD and len(os.listdir(out)) == 3
    with destination(out):
        assert not Path(killed.stdout).exists()


def test_a_full_disk_is_a_plain_error_and_the_earlier_release_stays(out, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("shutil.move", full)
    with pytest.raises(UserError, match=r"cannot be written to .*: No space left"), destination(out) as folder:
        folder.install(folder.work)
    assert contents(out) == OLD


def test_a_folder_in_use_or_with_other_files_is_refused(tmp_path):
    with destination(tmp_path / "a/b"), pytest.raises(UserError, match="Another conversion"):
        destination(tmp_path / "a/b").__enter__()
    assert not any(tmp_path.iterdir())
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match=r"notes\.txt is no part of a release"):
        destination(tmp_path).__enter__()
    assert contents(tmp_path) == {"notes.txt": "mine"}
