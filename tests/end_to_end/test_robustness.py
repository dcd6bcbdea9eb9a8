"""Kills, a full disk, hangs, crashes, two runs at once, tampering, and no network."""

import os
import signal
import subprocess

import psutil
import pytest

from paritygate.pipeline._support.errors import GateError, ToolError
from tests.project import targets, wait_until


@pytest.fixture
def pending(built):
    """A released project with one MNN target whose conversion is out of date."""
    with built.params() as params:
        params["targets"] = targets("mnn", precision="fp32")
    return built


def processes_in(project):
    found = psutil.process_iter(["cwd", "status"])
    return [
        one
        for one in found
        if (one.info["cwd"] or "").startswith(str(project.folder)) and one.info["status"] != "zombie"
    ]


def start(project, *command, fault=None):
    environment = project.environment(fault)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    return subprocess.Popen(command, cwd=project.folder, env=environment, **options)


def assert_recovers(project):
    wait_until(lambda: not processes_in(project))
    project.repro().ok()
    project.cli("verify", "artifacts/net/release", "--current").ok()
    assert not list((project / "artifacts/_scratch").iterdir())


def pausing(stage, function):
    module, name = function.rsplit(".", 1)
    return f"""
        if STAGE == {stage!r}:
            import importlib, pathlib, time
            def pause(*arguments, **keywords):
                pathlib.Path("paused").touch()
                time.sleep(600)
            setattr(importlib.import_module("paritygate.pipeline.{module}"), {name!r}, pause)
    """


def test_a_kill_or_ctrl_c_at_any_stage_leaves_the_earlier_release(pending):
    earlier = pending.released()
    for command, stage, function, stop in [
        (("dvc", "repro"), "convert", "convert.routes.evaluate", lambda run: run.kill()),
        (
            ("paritygate", "build"),
            "gate_target",
            "judge.target.evaluate",
            lambda run: os.killpg(run.pid, signal.SIGINT),
        ),
        (("paritygate", "build"), "gate_target", "judge.target.evaluate", lambda run: run.kill()),
        (("dvc", "repro"), "release", "release.assemble.sums_text", lambda run: os.killpg(run.pid, signal.SIGINT)),
        (("dvc", "repro"), "release", "release.assemble.sums_text", lambda run: os.killpg(run.pid, signal.SIGKILL)),
    ]:
        run = start(pending, *command, fault=pausing(stage, function))
        wait_until(lambda run=run: (pending / "paused").exists() or run.poll() is not None)
        assert run.poll() is None, run.communicate()[0]
        (pending / "paused").unlink()
        stop(run)
        assert "Traceback" not in run.communicate(timeout=60)[0] and run.returncode
        wait_until(lambda: not processes_in(pending))
        assert pending.released() == earlier
    assert_recovers(pending)


def test_a_second_run_is_turned_away(pending):
    first = start(pending, "dvc", "repro", fault=pausing("convert", "convert.routes.evaluate"))
    wait_until((pending / "paused").exists)
    for command in ("dvc", "repro"), ("paritygate", "build"), ("paritygate-stage", "convert", "mnn"):
        result = pending.run(*command)
        assert result.code and ("busy" in result.text or "another process" in result.text)
    first.kill()
    first.communicate(timeout=60)
    assert_recovers(pending)


def test_a_full_disk(pending):
    earlier = pending.released()
    full = """
        if STAGE == "release":
            import shutil
            real = shutil.copyfile
            shutil.copyfile = lambda source, to: real(source, "/dev/full" if "mnn" in str(source) else to)
    """
    result = pending.repro(fault=full)
    assert result.code and "No space left" in result.text and pending.released() == earlier
    assert_recovers(pending)


@pytest.mark.parametrize(
    ("script", "message"),
    [("kill -SEGV $$", r"pnnx crashed \(SIGSEGV\)"), ("sleep 600", "no answer in 3 s"), ("true", "wrote no model")],
)
def test_a_converter_that_crashes_hangs_or_lies(built, monkeypatch, script, message):
    monkeypatch.setattr("paritygate.pipeline.backends.ncnn.pnnx._command", lambda *_: ["sh", "-c", script])
    with built.params() as params:
        params["tools"], params["targets"]["ncnn"]["route"] = {"timeout": 3}, "simplified"
    built.stage("plan")
    with pytest.raises(ToolError, match=rf"(?s){message}.*Log: artifacts/_logs/convert@ncnn\.log"):
        built.stage("convert", "ncnn")
    wait_until(lambda: not processes_in(built))


def test_a_tampered_intermediate_is_never_released(built):
    earlier, file = built.released(), built / "artifacts/net/targets/mnn/output/model.mnn"
    file.write_bytes(file.read_bytes()[:-8] + bytes(range(8)))
    for stage in ("release", "net"), ("gate_target", "mnn"):
        with pytest.raises(GateError, match=r"model\.mnn has changed"):
            built.stage(*stage)
    assert_recovers(built)
    assert built.released() == earlier


def test_a_build_needs_no_network(pending):
    isolated = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("this system does not allow a network namespace")
    pending.run(*isolated, "dvc", "repro").ok()
