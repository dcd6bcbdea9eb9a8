"""A release names the bytes that it was made from, and `dvc repro` and `verify --current` notice any change in them."""

import contextlib
import hashlib
import os
import shutil
import textwrap
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import save_file

from paritygate.pipeline._support import versions
from paritygate.pipeline._support.errors import GateError, UserError
from paritygate.pipeline.project.current import staleness
from paritygate.pipeline.project.replace import replace_release
from tests.project import Project, targets, trained

RELEASE = Path("artifacts/net/release")
READS_EVERYWHERE = """
    import glob, importlib.resources, importlib.util, json, os, sys
    from pathlib import Path

    import yaml
    from safetensors.torch import load_file

    from model import Classifier

    OUTSIDE = Path(__file__).parent.parent / "outside"
    sys.path[:0] = [str(OUTSIDE / "inserted"), str(OUTSIDE / "zipped.zip")]


    class Net(Classifier):
        def __init__(self):
            super().__init__()
            import by_sys_path, in_a_zip, on_pythonpath

            spec = importlib.util.spec_from_file_location("loose", OUTSIDE / "loose.py")
            spec.loader.exec_module(loose := importlib.util.module_from_spec(spec))
            self.gain = by_sys_path.GAIN * on_pythonpath.GAIN * loose.GAIN
            self.gain *= importlib.import_module("by_" + "name").GAIN
            self.gain *= json.loads((OUTSIDE / "config.json").read_text())["gain"]
            self.gain *= float(load_file("extra.safetensors")["gain"]) * len(glob.glob("plugins/*"))
            self.gain *= len(importlib.resources.read_text("package", "data.csv"))
            self.gain *= 2 if os.path.exists("override") else 1
            with open("training.log", "a") as log:
                log.write("built")
            if not os.path.exists("cache.txt"):
                Path("cache.txt").write_text("1")
            self.gain *= float(Path("cache.txt").read_text())

        def forward(self, image):
            return super().forward(image) * self.gain * float(open("late.txt").read())
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))


def is_stale(project):
    """By `verify --current` and by `plan`, which must agree."""
    jobs = sorted((project / "artifacts/_plan").glob("*/net.json"))
    before = {job: job.read_bytes() for job in jobs}
    with contextlib.chdir(project.folder):
        reason = staleness(RELEASE, project.manifest())
    project.stage("plan")
    assert bool(reason) == any(job.read_bytes() != text for job, text in before.items()), reason
    return bool(reason)


@pytest.fixture(scope="module")
def reading(tmp_path_factory):
    """A released model whose code reads from many places. A test that changes a file puts it back."""
    home = tmp_path_factory.mktemp("reading")
    project = Project(home / "project")
    project.create("Classifier", {}, build="reading.py:Net", code=["src"])
    write(project / "reading.py", READS_EVERYWHERE)
    for name in "inserted/by_sys_path.py", "path/on_pythonpath.py", "other/on_pythonpath.py", "loose.py", "linked/a.py":
        write(home / "outside" / name, "GAIN = 1\n")
    for name in "by_name.py", "src/labels.txt", "src/nested/params.yaml", "plugins/one", "unrelated.py":
        write(project / name, "GAIN = 1\n")
    write(home / "outside/config.json", '{"gain": 1}')
    for name in "late.txt", "package/__init__.py", "package/data.csv":
        write(project / name, "1")
    with zipfile.ZipFile(home / "outside/zipped.zip", "w") as archive:
        archive.writestr("in_a_zip.py", "")
    save_file({"gain": torch.ones(1)}, project / "extra.safetensors")
    (project / "src/linked").symlink_to(home / "outside/linked")
    (home / "outside/photos").mkdir()
    (project / "photos/00.png").rename(home / "outside/photos/00.png")
    (project / "photos/linked").symlink_to(home / "outside/photos")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(home / "outside/path"))
        project.release()
        yield project


@pytest.mark.xdist_group("reading")
@pytest.mark.parametrize(
    "name",
    [
        *(
            "net.pt",
            "model.py",
            "reading.py",
            "by_name.py",
            "late.txt",
            "extra.safetensors",
            "cache.txt",
            "override",
            "plugins/two",
        ),
        *("src/labels.txt", "src/nested/params.yaml", "src/linked/a.py", "src/new.py", "yaml.py"),
        *("photos/linked/00.png", "photos/linked/new.png", "../outside/config.json", "../outside/loose.py"),
        *("../outside/inserted/by_sys_path.py", "../outside/path/on_pythonpath.py"),
        *("../outside/zipped.zip", "package/data.csv"),
    ],
)
def test_a_change_anywhere_is_noticed(reading, name):
    assert not is_stale(reading)
    file = reading / name
    before = file.read_bytes() if file.exists() else None
    file.write_bytes((before or b"") + b"\n")
    try:
        assert is_stale(reading)
    finally:
        file.unlink() if before is None else file.write_bytes(before)
        reading.stage("plan")


@pytest.mark.xdist_group("reading")
def test_what_the_model_does_not_read_changes_nothing(reading):
    for name in "unrelated.py", "notes.txt", "training.log":
        write(reading / name, "changed")
    os.utime(reading / "net.pt")
    assert not is_stale(reading)


@pytest.mark.xdist_group("reading")
@pytest.mark.parametrize("upgraded", ["pyyaml", versions.OWN_CODE, "PYTHONPATH"])
def test_an_upgrade_or_another_search_path_is_noticed(reading, monkeypatch, upgraded):
    real = versions.installed_version
    with monkeypatch.context() as patch:
        patch.setattr(versions, "installed_version", lambda name: "99" if name == upgraded else real(name))
        if upgraded == "PYTHONPATH":
            patch.setenv("PYTHONPATH", str(reading.folder.parent / "outside/other"))
        assert is_stale(reading)
    reading.stage("plan")


@pytest.mark.xdist_group("reading")
def test_the_manifest_names_what_was_read_but_no_place(reading):
    manifest = reading.manifest()
    assert manifest.sources["late.txt"] == hashlib.sha256(b"1").hexdigest()
    assert "(outside the project) config.json" in manifest.sources and "pyyaml" in manifest.packages
    assert "mnn" not in manifest.packages and str(reading.folder.parent) not in manifest.model_dump_json()


def test_paritygates_own_code_is_a_version(tmp_path, monkeypatch):
    shutil.copytree(Path(versions.__file__).parents[2], tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    digest = versions.installed_version(versions.OWN_CODE)
    monkeypatch.setattr(versions, "__file__", str(tmp_path / "copy/pipeline/_support/versions.py"))
    assert versions.installed_version.__wrapped__(versions.OWN_CODE) == digest
    write(tmp_path / "copy/pipeline/gate/limits.py", "")
    assert versions.installed_version.__wrapped__(versions.OWN_CODE) != digest


@pytest.mark.parametrize(
    ("name", "saving"),
    [
        ("net.pt", "shutil.copyfile('net.pt', 'same'); shutil.move('same', 'net.pt')"),
        ("model.py", "subprocess.run('echo >> model.py', shell=True)"),
        ("config.txt", "open('config.txt', 'w').write('2')"),
    ],
)
def test_a_file_saved_again_during_the_export_is_an_error(project, name, saving):
    project.create("Classifier", {}, prepare="saving.py:save_again")
    write(project / "config.txt", "1")
    program = f"""
        import shutil, subprocess
        def save_again(model):
            open("config.txt").read()
            {saving}
            return model
    """
    write(project / "saving.py", program)
    with pytest.raises(GateError, match=f"{name} changed while it was being read"):
        project.export()
    assert not (project / "artifacts/net/export/receipt.json").exists()


def test_a_sample_that_changes_while_it_is_read_is_an_error(project):
    project.create("Classifier", {}, inputs={"image": {"shape": [1, 3], "preprocess": "reading.py:read"}})
    reading = """
        import subprocess
        def read(path):
            subprocess.run(["cp", "photos/01.png", "photos/00.png"])
            return [1.0, 2.0, 3.0]
    """
    write(project / "reading.py", reading)
    with pytest.raises(GateError, match=r"photos/00\.png changed while"):
        project.export()


def test_a_checkpoint_saved_after_the_export_is_not_released_and_the_next_run_rebuilds(built):
    with built.params() as params:
        params["targets"] = {}
    weights = trained("Classifier").state_dict()
    torch.save(weights | {"head.bias": weights["head.bias"] + 1}, built / "later.pt")
    earlier, late_save = built.released(), "if STAGE == 'release': import shutil; shutil.copy('later.pt', 'net.pt')"
    assert "net.pt has changed since" in built.repro(fault=late_save).text and built.released() == earlier
    assert "export@net" in built.repro().ok().stages
    assert built.manifest().checkpoint_sha256 == hashlib.sha256((built / "later.pt").read_bytes()).hexdigest()


def test_the_run_cache_brings_back_nothing_stale(project):
    project.create("Classifier", {}, prepare="scaling.py:scaled")
    write(
        project / "scaling.py", "def scaled(net):\n    net.head.bias.data += float(open('bias').read())\n    return net"
    )
    write(project / "bias", "1")
    project.repro().ok()
    first = project.released()["onnx/model.onnx"]
    shutil.rmtree(project / "artifacts/net/export")
    project.cli("verify", RELEASE, "--current").ok()
    write(project / "bias", "2")
    assert project.cli("verify", RELEASE, "--current").code == 1
    assert "export@net" in project.repro().ok().stages and project.released()["onnx/model.onnx"] != first
    project.cli("verify", RELEASE, "--current").ok()
    assert project.repro().ok().stages == {"plan"}


@pytest.mark.parametrize("command", [("dvc", "repro"), ("paritygate", "build")])
def test_external_data_that_a_stage_of_the_users_rewrites(project, command):
    project.create_on_arrays("Classifier", {}, [1, 300], checkpoint="train/net.onnx", build=None)
    training = """
        import os, subprocess, numpy as np, onnx
        from onnx import helper, numpy_helper
        assert os.path.samefile(os.environ["DVC_ROOT"], "..")
        subprocess.run(["dvc", "status", "--quiet", "../net.pt.dvc"], check=True)  # it takes DVC's lock
        weights = numpy_helper.from_array(np.full(300, float(open("gain").read()), "f"), "w")
        ports = [[helper.make_tensor_value_info(name, 1, [1, 300])] for name in "xy"]
        graph = helper.make_graph([helper.make_node("Mul", ["x", "w"], ["y"])], "g", *ports, [weights])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        onnx.save(model, "net.onnx", save_as_external_data=True, location="net.data")
    """
    write(project / "train/train.py", training)
    write(
        project / "train/dvc.yaml", "stages: {train: {cmd: python train.py, deps: [gain], outs: [net.onnx, net.data]}}"
    )
    project.cli("init").ok()
    project.run("dvc", "add", "net.pt").ok()
    for gain in 2, 3:
        write(project / "train/gain", str(gain))
        if gain == 3:
            assert "due to run again" in project.cli("verify", RELEASE, "--current").out
        project.run(*command).ok()
        (weights,) = onnx.load(project / RELEASE / "onnx/model.onnx").graph.initializer
        assert np.all(onnx.numpy_helper.to_array(weights) == gain)
    project.cli("verify", RELEASE, "--current").ok()
    assert project.run(*command).ok().stages == {"plan"}


@pytest.mark.parametrize("how", ["Ctrl-C", "kill"])
def test_a_break_between_the_two_renames_loses_no_release(built, monkeypatch, how):
    earlier, rename = built.released(), Path.rename
    if how == "kill":
        dying = """
            import os, pathlib
            real = pathlib.Path.rename
            pathlib.Path.rename = lambda path, to: os._exit(9) if to.name == "release" else real(path, to)
        """
        assert built.run("paritygate-stage", "release", "net", fault=dying).code == 9 and not built.released()
        built.stage("plan")
    else:

        def interrupted(path, to):
            if path.name == "new":
                raise KeyboardInterrupt
            return rename(path, to)

        monkeypatch.setattr(Path, "rename", interrupted)
        with pytest.raises(KeyboardInterrupt):
            replace_release(built / "new", built / RELEASE)
    assert built.released() == earlier


def test_the_example_deletes_no_photos_of_the_users(project):
    for folder in "photos", "examples/photos":
        write(project / folder / "mine.jpg", "mine")
    for command in ("paritygate-stage", "example"), ("paritygate", "init", "--example"):
        result = project.run(*command)
        assert result.code == 2 and "photos exists" in result.err
    assert len(list(project.folder.rglob("*.jpg"))) == 2


def test_an_rknn_option_that_the_simulator_would_not_show_is_refused(project):
    project.create("Classifier", targets("rknn", options={"remove_weight": True}))
    with pytest.raises(UserError, match=r"options\.remove_weight: the saved file would have no weights"):
        project.stage("plan")
