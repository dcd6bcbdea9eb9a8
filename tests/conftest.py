import os
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from paritygate.pipeline._support.process.warm import keep_warm
from tests.project import COMPILER, ENVIRONMENT, Project, targets

# Compiling adds a second or two to each target, so only the tests of the C++ have a compiler, unless this names one.
ENVIRONMENT["CXX"] = os.environ.get("PARITYGATE_TEST_CXX", "none")
os.environ.update(ENVIRONMENT)
keep_warm(os.getpid())
sys.dont_write_bytecode = True
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def with_compiler(monkeypatch):
    monkeypatch.setenv("CXX", COMPILER["CXX"])
    monkeypatch.setitem(ENVIRONMENT, "CXX", COMPILER["CXX"])


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Builds a project once for all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def shared(name, build):
        project, done = Project(base / name), Path(base / f"{name}.done")
        with FileLock(base / f"{name}.lock"):
            if not done.exists():
                build(project)
                done.touch()
        return project

    return shared


@pytest.fixture(scope="session")
def released(once):
    """A classifier that `dvc repro` has released to all three backends. Not to be changed."""

    def build(project):
        project.create("Classifier", targets("ncnn", "mnn", "rknn"), outputs={"logits": {"kind": "classes"}})
        (project.folder.parent / "first-run.txt").write_text(project.repro().ok().text)

    return once("released", build)


@pytest.fixture
def built(released, tmp_path):
    """A copy of `released` to change."""
    return released.copy(tmp_path / "project")
