"""Reproducible releases, DVC's remote and experiments, and parallel and distributed builds."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.project import ENVIRONMENT, Project, targets, wait_until


def fresh_copy(released, folder):
    project = Project(folder)
    for name in "net.pt", "model.py", "params.yaml":
        shutil.copy(released / name, project.folder)
    shutil.copytree(released / "photos", project / "photos")
    project.cli("init").ok()
    return project


def comparable(project):
    """All but the bytes of the .rknn file, and so its hash."""
    files, manifest = project.released(), project.manifest()
    del files["rknn/model.rknn"], files["SHA256SUMS"], files["manifest.json"], manifest.files["rknn/model.rknn"]
    return files, manifest, (project / "artifacts/net/targets/rknn/output/model.outputs").read_bytes()


def test_a_parallel_build_elsewhere_equals_the_serial_one(released, tmp_path):
    project = fresh_copy(released, tmp_path / "another folder")
    assert len(project.cli("build", "-j", "2", env={"PARITYGATE_THREADS": "2"}).ok().stages) == 13
    assert comparable(project) == comparable(released)
    assert project.repro().ok().stages == {"plan"}


def test_dynamo_and_int8_releases_are_byte_identical_with_any_threads(tmp_path, monkeypatch):
    releases = []
    for threads, name in enumerate(["one", "other/deeper"], 1):
        monkeypatch.setenv("PARITYGATE_THREADS", str(threads))
        project = Project(tmp_path / name)
        project.create("Wide", targets("ncnn", "mnn", precision="int8"), export={"exporter": "dynamo"}).release()
        releases.append(project.released())
    assert releases[0] == releases[1]


def test_push_clone_pull_and_experiments(built, tmp_path):
    assert "a fresh clone would lack" in built.cli("check").ok().out
    for command in (
        ("dvc", "remote", "add", "--default", "store", tmp_path / "store"),
        ("dvc", "add", "net.pt", "photos"),
        ("git", "add", "."),
        ("git", "commit", "-m", "Release"),
        ("dvc", "push"),
        ("git", "clone", ".", tmp_path / "clone"),
    ):
        built.run(*command).ok()
    assert "Warning" not in built.cli("check").ok().out
    clone = Project(tmp_path / "clone")
    clone.run("dvc", "pull").ok()
    assert clone.released() == built.released() and clone.repro().ok().stages == {"plan"}
    assert not clone.run("git", "status", "--porcelain").out

    clone.run("dvc", "exp", "run", "-S", "targets.mnn.precision=fp32").ok()
    change = json.loads(clone.run("dvc", "metrics", "diff", "--json").ok().out)
    assert change["artifacts/net/targets/mnn/verdict.json"]["error"]["diff"] < 0


@pytest.fixture
def cluster(tmp_path, request):
    """A real scheduler and workers on the loopback interface, each in its own folder."""
    is_bare = getattr(request, "param", None) == "scheduler without paritygate"
    started, address = [], tmp_path / "scheduler.json"

    def start(name, *arguments, **env):
        (tmp_path / name).mkdir()
        common = [
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            address,
        ]
        command = [sys.executable, "-m", "dask", *arguments, *common]
        started.append(subprocess.Popen(command, cwd=tmp_path / name, env=ENVIRONMENT | env, stderr=subprocess.DEVNULL))
        return started[-1]

    def worker(name, **env):
        return start(name, "worker", "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path / name, **env)

    (tmp_path / "bare/paritygate").mkdir(parents=True)
    (tmp_path / "bare/paritygate/__init__.py").write_text("raise ModuleNotFoundError('No module named paritygate')")
    start("scheduler", "scheduler", "--port", "0", **({"PYTHONPATH": str(tmp_path / "bare")} if is_bare else {}))
    wait_until(lambda: address.exists() and address.read_text().endswith("}"))
    yield json.loads(address.read_text())["address"], worker
    for process in started:
        process.kill()
        process.wait()


def wait_for_workers(address, count):
    from distributed import Client

    with Client(address) as client:
        client.wait_for_workers(count, timeout=120)


@pytest.mark.parametrize("cluster", ["scheduler without paritygate", "worker without paritygate"], indirect=True)
def test_a_cluster_that_lacks_paritygate_is_told_so(released, tmp_path, cluster, request):
    address, start_worker = cluster
    start_worker("one", **({"PYTHONPATH": str(tmp_path / "bare")} if "[worker" in request.node.name else {}))
    wait_for_workers(address, 1)
    result = fresh_copy(released, tmp_path / "project").cli("build", "--cluster", address)
    assert result.code == 3 and "lacks paritygate" in result.text and "Install the same paritygate there" in result.text


def test_an_export_that_reads_files_which_no_worker_has_runs_here(project, cluster):
    address, start_worker = cluster
    start_worker("one")
    project.create("Classifier", {}, prepare="optional.py:tuned")
    (project / "optional.py").write_text(
        "import os\ndef tuned(net):\n    net.head.bias.data += os.path.exists('tuning')\n    return net"
    )
    (project / "tuning").touch()
    project.cli("init").ok()
    wait_for_workers(address, 1)
    assert "export@net: runs here" in project.cli("build", "--cluster", address).ok().text
    assert "tuning" in project.manifest().sources


def test_a_cluster_loses_a_worker_and_refuses_another(released, tmp_path, cluster):
    address, start_worker = cluster
    (tmp_path / "old/paritygate-0.0.1.dist-info").mkdir(parents=True)
    (tmp_path / "old/paritygate-0.0.1.dist-info/METADATA").write_text("Name: paritygate\nVersion: 0.0.1\n")
    project = fresh_copy(released, tmp_path / "project")
    start_worker("outdated", PYTHONPATH=str(tmp_path / "old"))
    wait_for_workers(address, 1)
    result = project.cli("build", "--cluster", address)
    assert result.code == 3 and "paritygate 0.0.1 where this machine has" in result.text

    workers = {name: start_worker(name) for name in ("one", "two")}
    wait_for_workers(address, 3)
    command = ["paritygate", "build", "--cluster", address]
    run = subprocess.Popen(command, cwd=project.folder, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True)

    def converting():
        return [name for name in workers if list((tmp_path / name).glob("*/*/*/artifacts/_scratch/convert@rknn"))]

    wait_until(lambda: converting() or run.poll() is not None)
    workers[converting()[0]].kill()
    printed = run.communicate()[1]
    assert run.returncode == 0, printed
    assert comparable(project) == comparable(released) and project.repro().ok().stages == {"plan"}

    with project.params() as params:
        params["targets"]["ncnn"]["gate"] = {"max_error": 1e-9}
        params["targets"]["mnn"]["gate"] = {"max_error": 0.039}
    result = project.cli("build", "--cluster", address)
    assert (result.code, result.stages) == (1, {"plan", "gate_target@ncnn", "gate_target@mnn"})
    assert result.text.count("✗ ncnn: output") == 1 and not project.verdict("ncnn").passed
    assert "✗ blocked" in (project / "artifacts/report.html").read_text()
