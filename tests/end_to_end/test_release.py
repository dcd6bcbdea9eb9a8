"""The bundle, `verify`, and devices."""

import importlib.metadata
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.text import as_markdown
from paritygate.pipeline.bundle.texts import header_text
from paritygate.pipeline.gate.reference import Reference
from paritygate.schemas.bundle import Bundle
from tests.project import ROOT, Project

PRINT_PORTS = r"""
#include <stdio.h>
#include "model.h"
int main(void) {
    const paritygate_port *port = t_1_inputs;
    puts(port->name);
    printf("%s %s %s %s %d\n", port->runtime_name, port->dtype, port->layout, port->color, port->built_in);
    for (int i = 0; i < port->rank; i++) printf("%d ", port->shape[i]);
    for (int i = 0; i < 3; i++) printf("%.9g %.9g ", port->mean[i], port->norm[i]);
    return t_1_outputs[0].shape[1] != 10 || T_1_OUTPUT_COUNT != 1;
}
"""


@pytest.fixture
def copy(released, tmp_path):
    """The release alone, where neither torch nor paritygate's project can be reached."""
    elsewhere = Project(tmp_path / "elsewhere")
    shutil.copytree(released / "artifacts/net/release", elsewhere / "release")
    return elsewhere


def verified(project, *arguments, **options):
    result = project.cli("verify", "release", "--json", *arguments, **options)
    return result.code, json.loads(result.out) if result.out else result.err


def statuses(report):
    return {name: target["status"] for name, target in report["targets"].items()}


def without(folder, *modules):
    for module in modules:
        (folder / f"{module}.py").write_text(f"raise ImportError('{module} is not here')")
    return {"PYTHONPATH": str(folder)}


def test_verify_needs_no_project_and_no_torch(copy, tmp_path):
    code, report = verified(copy, env=without(tmp_path, "torch", "dvc"))
    assert (code, statuses(report)) == (0, {"ncnn": "passed", "mnn": "passed", "rknn": "not run"})
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=copy / "release", check=True)


def test_verify_finds_changed_missing_and_extra_files_and_runs_none(copy):
    (copy / "release/mnn/run.py").write_text("open('ran', 'w')")
    (copy / "release/ncnn/model.bin").unlink()
    (copy / "release/ncnn/ncnn.py").write_text("open('ran', 'w')")
    code, report = verified(copy)
    assert report["problems"] == ["mnn/run.py has changed", "ncnn/model.bin is missing", "ncnn/ncnn.py is extra"]
    assert code == 1 and set(statuses(report).values()) == {"not run"} and not list(copy.folder.rglob("ran"))


@pytest.mark.parametrize("path", ["../secret", "/etc/hostname", "link"])
def test_verify_refuses_a_path_that_leaves_the_folder(copy, path):
    (copy / "release/link").symlink_to(copy.folder)
    manifest = json.loads((copy / "release/manifest.json").read_text())
    manifest["files"][path] = "0" * 64
    (copy / "release/manifest.json").write_text(json.dumps(manifest))
    code, message = verified(copy)
    assert code == 2 and "leads outside the release" in message


def test_current(built):
    assert built.cli("verify", "artifacts/net/release", "--current").ok()
    (built / "photos/00.png").unlink()
    result = built.cli("verify", "artifacts/net/release", "--current")
    assert result.code == 1 and "have changed since" in result.out


@pytest.mark.parametrize("name", ["ncnn", "mnn"])
def test_the_runner_stands_alone(copy, released, tmp_path, name):
    from paritygate.pipeline._support.arrays import read_samples

    command = [sys.executable, f"release/{name}/run.py", released / "photos/00.png", "--save", "out.npz"]
    copy.run(*command, env=without(tmp_path, "paritygate", "torch", "cv2", "onnx")).ok()
    assert not list((copy / "release").rglob("__pycache__"))
    expected = read_samples(released / "artifacts/net/export/output/reference.bin")[0]["logits"]
    np.testing.assert_allclose(np.load(copy / "out.npz")["logits"], expected, atol=0.01)


@pytest.mark.parametrize(
    ("name", "option", "in_readme"),
    [("ncnn", "USE_FP16_ARITHMETIC 1", "use_fp16_arithmetic = true"), ("mnn", 'PRECISION "low"', "Precision_Low")],
)
def test_the_bundle_states_the_runtime_that_was_gated(released, name, option, in_readme):
    files = {path: data.decode(errors="replace") for path, data in released.released().items()}
    runtime = Bundle.model_validate_json(files[f"{name}/model.json"]).runtime
    assert runtime.version == importlib.metadata.version(runtime.package)
    assert runtime.options.items() <= released.verdict(name).runs[0].options.items()
    assert option in files[f"{name}/model.h"] and in_readme in files[f"{name}/README.md"]
    assert all(runtime.version in files[f"{name}/{file}"] for file in ("model.h", "README.md"))
    assert all("bilinear" in files[f"{name}/{file}"] for file in ("model.h", "README.md"))


@pytest.mark.parametrize("name", ["ncnn", "rknn"])
def test_the_header_compiles_and_agrees_with_the_manifest(released, tmp_path, name):
    bundle = Bundle.model_validate_json(released.released()[f"{name}/model.json"])
    assert header_text(name, bundle).encode() == released.released()[f"{name}/model.h"]
    bundle.inputs[0].name = hostile = '"); */ 图 ??/ \\'
    (tmp_path / "model.h").write_text(header_text("t-1", bundle))
    (tmp_path / "main.c").write_text(PRINT_PORTS)
    subprocess.run(["gcc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "main.c"], cwd=tmp_path, check=True)
    lines = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True, check=True).stdout.splitlines()
    port = released.manifest().targets[name].inputs[0]
    assert lines[:2] == [hostile, f"{port.runtime_name} {port.dtype} {port.layout} rgb {port.pixels.built_in:d}"]
    constants = np.column_stack([port.pixels.mean, port.pixels.norm]).ravel()
    assert [float(word) for word in lines[2].split()] == pytest.approx([*port.shape, *constants])


def test_the_headers_of_several_models_compile_in_one_program(released, tmp_path):
    bundle = Bundle.model_validate_json(released.released()["ncnn/model.json"])
    for file, model, classes in ("a", "net", 10), ("b", "other", 11), ("c", "other", 12):
        bundle.model, bundle.outputs[0].shape[1] = model, classes
        (tmp_path / f"{file}.h").write_text(text := header_text("ncnn", bundle))
    last = re.search(r"(\w+_outputs)\[\]", text)[1]
    sizes = "+".join(f"{name}[0].shape[1]" for name in ("ncnn_outputs", "net_ncnn_outputs", "other_ncnn_outputs", last))
    includes = "".join(f'#include "{file}.h"\n' for file in "abca")
    (tmp_path / "main.c").write_text(f"{includes}int main(void) {{ return {sizes}; }}\n")
    subprocess.run(["gcc", "-std=c99", "-Wall", "-Werror", "main.c"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 10 + 10 + 11 + 12


def test_outputs_from_another_device_are_judged_with_causes(copy):
    arguments = ["--target", "ncnn", "--outputs", "results"]
    copy.run(sys.executable, "release/ncnn/run.py", "--vectors", "results").ok()
    assert verified(copy, *arguments)[1]["targets"]["ncnn"]["verdict"]["ran_on"] == "elsewhere"

    shutil.copytree(copy / "release/ncnn", copy / "app")
    (copy / "app/model.json").write_text((copy / "app/model.json").read_text().replace('"rgb"', '"bgr"'))
    copy.run(sys.executable, "app/run.py", "--vectors", "results").ok()
    code, report = verified(copy, *arguments)
    assert (code, report["causes"][0]["kind"]) == (1, "channel_order")

    (copy / "results/1/output_0.bin").write_bytes(b"123")
    assert verified(copy, *arguments)[0] == 2


def test_photos_can_be_left_out(built):
    with built.params() as params:
        params["models"]["net"]["test_vectors"] = False
    built.stage("plan")
    for name in "ncnn", "mnn", "rknn":
        built.stage("gate_target", name)
    built.stage("release", "net")
    assert not any("vectors/" in name for name in built.released())
    assert built.cli("verify", "artifacts/net/release").ok().out.count("not run") == 3
    assert built.cli("verify", "artifacts/net/release", "--target", "ncnn").code == 3


def test_real_samples_ship_on_request(built):
    with built.params() as params:
        params["models"]["net"]["test_vectors"] = True
    built.stage("plan")
    for name in "ncnn", "mnn", "rknn":
        built.stage("gate_target", name)
    built.stage("release", "net")
    assert (
        built.released()["ncnn/vectors/0/input_0.bin"]
        in (built / "artifacts/net/calibrate/output/samples.bin").read_bytes()
    )
    assert built.cli("verify", "artifacts/net/release", "--target", "ncnn").ok()


def test_no_more_than_the_cap_of_samples_is_released(built, monkeypatch):
    monkeypatch.setattr(Reference, "refusal", lambda self: "too alike" if len(self.indices) < 32 else None)
    with built.params() as params:
        params["models"]["net"]["test_vectors"] = True
    built.stage("plan")
    for name in "ncnn", "mnn", "rknn":
        built.stage("gate_target", name)
    built.stage("release", "net")
    assert not any("vectors/" in name for name in built.released())
    assert built.verdict("ncnn").runs[-1].name == "test_vectors"
    assert built.released()["README.md"].count(b"has no test vectors") == 3


def test_every_warning_reaches_the_readme(released):
    files, warnings = released.released(), released.verdict("ncnn").warnings
    assert any("ncnn's resize" in one and "Prepare images as run.py does" in one for one in warnings)
    for readme in files["README.md"], files["ncnn/README.md"]:
        assert all(as_markdown(warning) in readme.decode() for warning in warnings)


def test_a_limit_for_an_output_that_is_not_there_is_a_warning(project):
    gates = {"export": {"min_agreement": 1, "outputs": {"logit": {"max_error": 0.1}}}}
    project.create("Classifier", {}, gates=gates).release()
    readme = project.released()["README.md"].decode()
    assert "min\\_agreement checked nothing" in readme and 'limits for "logit" checked nothing' in readme


def test_vulkan_runs_for_real_or_is_an_error(built, copy):
    with built.params() as params:
        params["targets"]["ncnn"]["devices"] = ["vulkan"]
        params["targets"]["mnn"]["devices"] = ["opencl"]
    built.stage("plan")
    built.stage("gate_target", "ncnn")
    run = next(run for run in built.verdict("ncnn").runs if run.name == "vulkan")
    assert run.passed and run.options["use_vulkan_compute"] and built.verdict("ncnn").ran_on == "cpu, vulkan"
    with pytest.raises(ToolError, match="has no opencl backend"):
        built.stage("gate_target", "mnn")

    assert statuses(verified(copy, "--device", "vulkan")[1]) == {"ncnn": "passed", "mnn": "not run", "rknn": "not run"}
    assert verified(copy, "--device", "opencl")[0] == 3
    code, message = verified(copy, "--device", "vulkan", env={"VK_DRIVER_FILES": "none", "VK_ICD_FILENAMES": "none"})
    assert code == 3 and "no Vulkan device" in message


def test_a_board_through_a_stand_in_for_its_api(built, copy, tmp_path, monkeypatch):
    home = tmp_path / "board"
    for package in "rknn", "rknnlite":
        (home / package).mkdir(parents=True)
        shutil.copyfile(ROOT / "tests/board_stand_in.py", home / package / "api.py")
    shutil.copyfile(copy / "release/onnx/model.onnx", home / "model.onnx")
    (home / "python").write_text(f'#!/bin/sh\nPYTHONPATH={home} exec {sys.executable} "$@"\n')
    (home / "python").chmod(0o755)
    with built.params() as params:
        params["targets"]["rknn"]["devices"] = ["board:serial7"]
    built.stage("plan")
    monkeypatch.setenv("PARITYGATE_RKNN_PYTHON", str(home / "python"))
    built.stage("gate_target", "rknn")
    built.stage("release", "net")
    shipped = built.manifest().targets["rknn"]
    assert shipped.ran_on == ["simulator", "board"] and shipped.shipped_bytes_ran
    assert json.loads((home / "calls.json").read_text()) == [
        len(built.released()["rknn/model.rknn"]),
        "rk3588",
        "serial7",
    ]

    env = {"PARITYGATE_RKNN_PYTHON": str(home / "python")}
    assert statuses(verified(copy, "--device", "board", env=env)[1])["rknn"] == "passed"
    assert verified(copy, "--device", "board:absent", env=env)[0] == 3
    for device in "board:crashes-loading", "board:crashes-running":
        code, report = verified(copy, "--device", device, env=env)
        assert (code, statuses(report)["rknn"], report["causes"][0]["kind"]) == (1, "failed", "crash")
    copy.run(home / "python", "release/rknn/run.py", "--vectors", "results").ok()
    assert statuses(verified(copy, "--target", "rknn", "--outputs", "results")[1]) == {"rknn": "passed"}
