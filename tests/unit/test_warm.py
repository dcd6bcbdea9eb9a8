"""Children that are forked from a warm process begin clean, fail alone, and end with their owner."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

from paritygate.pipeline._support.errors import TimedOut, ToolError
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.warm import keep_warm, started_at
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.schemas.params import Tools
from tests.project import ENVIRONMENT, wait_until

WORKER = """
    import os, time
    IMPORTED_BY, seen = os.getpid(), []
    class Worker:
        def look(self, mark):
            seen.append(mark)
            print(mark)
            return IMPORTED_BY, os.getpid(), seen, os.getcwd(), os.environ.get("MARK")
        def crash(self):
            os.abort()
        def hang(self):
            time.sleep(600)
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "sample_worker.py").write_text(textwrap.dedent(WORKER))
    (tmp_path / "log").touch()

    def started(timeout=60, **env):
        workspace = Workspace(tmp_path, tmp_path / "log", Tools(timeout=timeout))
        return Child("it", "sample_worker", workspace, env={"PYTHONPATH": str(tmp_path), **env})

    return started


def test_children_share_an_import_and_nothing_else(start, tmp_path):
    with start() as one, start() as other:
        first, second = one.remote.look("one"), other.remote.look("other")
        assert first[0] == second[0] and len({first[0], first[1], second[1]}) == 3
        assert second[2:] == (["other"], str(tmp_path), None) and "other" in other.output()
    with start(MARK="set") as third:
        assert third.remote.look("")[4] == "set"


def test_a_crash_a_hang_or_a_killed_warm_process_costs_one_child(start):
    with start() as child:
        server = child.remote.look("")[0]
        with pytest.raises(ToolError, match=r"crashed \(SIGABRT\)"):
            child.remote.crash()
    with start(timeout=0.5) as child, pytest.raises(TimedOut):
        child.remote.hang()
    with start() as child:
        assert child.remote.look("")[0] == server
        os.kill(server, signal.SIGKILL)
        with pytest.raises(ToolError, match="SIGKILL"):
            child.remote.hang()
    with start() as child:
        assert child.remote.look("")[0] != server


def test_it_can_be_switched_off(start, monkeypatch):
    monkeypatch.setenv("PARITYGATE_WARM", "0")
    with start() as child:
        imported_by, pid, *_ = child.remote.look("")
    assert imported_by == pid


def test_nothing_outlives_a_killed_owner(start, tmp_path):
    program = f"""
        import os, pathlib
        from {Child.__module__} import Child, Workspace
        from {keep_warm.__module__} import keep_warm
        from paritygate.schemas.params import Tools
        keep_warm(os.getpid())
        here = pathlib.Path.cwd()
        child = Child("it", "sample_worker", Workspace(here, here / "log", Tools()), env={{"PYTHONPATH": str(here)}})
        print(*child.remote.look("")[:2], flush=True)
        child.remote.hang()
    """
    command = [sys.executable, "-c", textwrap.dedent(program)]
    with subprocess.Popen(command, cwd=tmp_path, env=ENVIRONMENT, stdout=subprocess.PIPE) as owner:
        processes = list(map(int, owner.stdout.readline().split()))
        owner.kill()
    assert len(set(processes)) == 2
    wait_until(lambda: not any(map(started_at, processes)))


def test_the_stages_warm_process_can_start():
    """If it could not, every stage would start cold, and only the time would show it."""
    subprocess.run([sys.executable, "-c", "import paritygate.stages._preloading"], check=True)
