"""`ssh:HOST`, against a real sshd on loopback."""

import os
import shlex
import shutil
import sys

import pytest

import paritygate
from paritygate.pipeline._support.errors import GateError, Unavailable, UserError
from paritygate.pipeline.places.ssh_session import describe_cpu
from paritygate.pipeline.release.difference import diff_releases
from paritygate.schemas.difference import DiffLimits
from tests.integration.test_parts import DECIDING, in_parts
from tests.integration.test_streams import tracker
from tests.phone import arm_python
from tests.project import ROOT, targets, wait_until
from tests.sshd import script, sshd

# These run in the board's Python before anything else.
ON_THE_THIRD_SAMPLE = """
import itertools, os, signal, sys, time
if "run.py" in sys.orig_argv:
    import ncnn, psutil
    calls, real = itertools.count(), ncnn.Net.create_extractor
    def create(net):
        if next(calls) == 2:
            {}
        return real(net)
    ncnn.Net.create_extractor = create
"""
DROP = "next(one for one in psutil.Process().parents() if one.name().startswith('sshd')).kill(); time.sleep(600)"


@pytest.fixture
def board(tmp_path, monkeypatch):
    (tmp_path / "board").mkdir()
    with sshd(tmp_path / "board") as folder:
        monkeypatch.setenv("PATH", f"{folder / 'bin'}:{os.environ['PATH']}")
        yield folder
        wait_until(lambda: not any((folder / "tmp").iterdir()))


def gated(project, board, name, host="board", **limits):
    with project.params() as params:
        params["targets"][name] |= {"devices": [f"ssh:{host}"], "gate": limits}
        params["tools"].setdefault("ssh_python", str(board / "a python's; name"))
    project.stage("plan")
    project.stage("gate_target", name)
    return next(run for run in project.verdict(name).runs if run.ran_on == "ssh")


def test_every_sample_runs_there_and_its_timings_stay_out_of_the_release(built, board, capsys):
    run = gated(built, board, "mnn", max_latency_ms=10_000, max_memory_mb=10_000)
    assert (run.name, run.passed, run.outputs[0].samples, run.options["precision"]) == ("ssh:board", True, 32, "low")
    cost = run.measured
    assert 0 < cost.median_ms <= cost.p95_ms and cost.peak_memory_mb > 10 and len(cost.checks) == 2
    assert cost.runtime_version == built.manifest().targets["mnn"].runtime.version and "x86_64" in cost.cpu
    assert f"On ssh:board: {cost.median_ms:g} ms" in capsys.readouterr().out
    built.stage("release", "net")
    first = built.released()
    gated(built, board, "mnn", max_latency_ms=10_000, max_memory_mb=10_000)
    built.stage("release", "net")
    assert built.released() == first and "ssh" in built.manifest().targets["mnn"].ran_on


def test_diff_times_both_releases_there(released, board, monkeypatch):
    monkeypatch.setenv("PARITYGATE_SSH_PYTHON", sys.executable)
    release = released / "artifacts/net/release"
    result = diff_releases(release, release, DiffLimits(max_latency_growth=1e6), "ssh:board")
    (latency,) = (figure for figure in result.targets["mnn"] if figure.name == "latency")
    assert result.passed and latency.old > 0 and latency.new > 0


def test_latency_and_memory_can_block(built, board):
    with pytest.raises(GateError):
        gated(built, board, "ncnn", max_latency_ms=0.0001, max_memory_mb=1)
    assert [cause.kind for cause in built.verdict("ncnn").causes] == ["latency", "memory"]


@pytest.mark.parametrize(("fault", "said"), [("os.abort()", "SIGABRT"), (DROP, "exit code 255")], ids=["crash", "drop"])
def test_a_crash_or_a_dropped_connection_fails_the_gate(built, board, fault, said):
    (board / "site/sitecustomize.py").write_text(ON_THE_THIRD_SAMPLE.format(fault))
    with pytest.raises(GateError):
        gated(built, board, "ncnn")
    (cause,) = built.verdict("ncnn").causes
    assert cause.kind == "crash" and said in cause.message


def test_a_connection_that_drops_in_a_stream_is_no_drift(project, board):
    (board / "site/sitecustomize.py").write_text(ON_THE_THIRD_SAMPLE.format(DROP).replace("== 2", "== 550"))
    tracker(project, targets("ncnn", precision="fp32")).export().target("ncnn")
    with pytest.raises(GateError):
        gated(project, board, "ncnn")
    verdict = project.verdict("ncnn")
    assert [cause.kind for cause in verdict.causes] == ["crash"] and verdict.runs[-1].scope == "streams"


def test_a_model_in_parts_is_timed_as_a_whole(project, board):
    parts = {"encoder": {"forward": "model.py:stretch"}, "decoder": DECIDING}
    in_parts(project, "Speller", "spell", parts, targets("mnn", precision="fp32")).export().target("mnn")
    whole = gated(project, board, "mnn", max_memory_mb=10_000).measured
    alone = [run.measured for part in project.verdict("mnn").parts.values() for run in part.runs if run.measured]
    assert whole.median_ms > 0 and whole.peak_memory_mb > 1.5 * max(one.peak_memory_mb for one in alone)
    with pytest.raises(GateError):
        gated(project, board, "mnn", max_memory_mb=0.75 * whole.peak_memory_mb)
    assert [cause.kind for cause in project.verdict("mnn").causes] == ["memory"]


def test_an_unknown_host_key_or_a_missing_runtime_is_an_error(built, board):
    with pytest.raises(Unavailable, match="Host key verification failed"):
        gated(built, board, "ncnn", "stranger")
    assert not (board / "none").exists()
    with pytest.raises(Unavailable, match=r"No module named 'rknnlite'.\n  Fix: Install rknn-toolkit-lite2"):
        gated(built, board, "rknn")
    for host in "-oProxyCommand=true", "a b", "":
        with pytest.raises(UserError, match="names no host"):
            gated(built, board, "ncnn", host)


def test_rknns_shipped_bytes_run_through_a_stand_in_for_its_lite_toolkit(built, board):
    (board / "site/rknnlite").mkdir()
    shutil.copyfile(ROOT / "tests/board_stand_in.py", board / "site/rknnlite/api.py")
    shutil.copyfile(built / "artifacts/net/release/onnx/model.onnx", board / "site/model.onnx")
    gated(built, board, "rknn")
    built.stage("release", "net")
    assert built.manifest().targets["rknn"].shipped_bytes_ran
    assert str(len(built.released()["rknn/model.rknn"])) in (board / "site/calls.json").read_text()


def test_verify_holds_an_arm_board_to_the_limits_for_its_arithmetic(released, board, monkeypatch):
    target = released.manifest().targets["ncnn"]
    words = shlex.join(arm_python(target.runtime))
    visitor = f"exec {sys.executable} -c \"import sys; sys.executable = '$0'; $2\""  # qemu cannot start a second Python
    script(board / "python", f'if [ "$1" = -c ]; then {visitor}; fi; exec {words} "$@"')
    monkeypatch.setenv("PARITYGATE_SSH_PYTHON", str(board / "python"))
    result = paritygate.verify(released / "artifacts/net/release", device="ssh:board", target="ncnn")
    run = result.targets["ncnn"].verdict.runs[0]
    limits = {check.name: check.limit for check in run.outputs[0].checks}
    assert result.passed and "aarch64" in run.measured.cpu and limits["max_error"] == target.arm_limits.max_error


def test_an_rk3588s_cores_are_named():
    cpuinfo = "CPU part\t: 0xd05\n" * 4 + "CPU part\t: 0xd0b\n" * 4
    assert describe_cpu("aarch64", cpuinfo) == "4 × Cortex-A55, 4 × Cortex-A76 (aarch64)"
