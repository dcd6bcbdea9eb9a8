"""A release's C++ with the real ncnn, which paritygate builds once, and over a real adbd."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from PIL import Image

import paritygate
from paritygate.pipeline._support.errors import Unavailable
from paritygate.pipeline._support.installing import cache_folder
from tests.adbd import UNPACKED, adbd
from tests.project import COMPILER, ENVIRONMENT, MEAN, STD, image_input, pictures, targets, trained

pytestmark = [pytest.mark.xdist_group("ncnn's library"), pytest.mark.usefixtures("with_compiler")]
NAMES = ['a "b" \\', "猫", *(f"class_{number}" for number in range(8))]
APPLICATION = r"""
#include <cstdio>

#include "conv2d_ncnn.h"
#include "net_ncnn.h"

int main(int, char** folders) {
    // The same 50 x 37 picture, as packed RGB and as BGRA with padded rows.
    std::vector<uint8_t> rgb(50 * 37 * 3), bgra(256 * 37, 99);
    for (int at = 0; at < 50 * 37 * 3; ++at) {
        bgra[at / 150 * 256 + at % 150 / 3 * 4 + 2 - at % 3] = rgb[at] = static_cast<uint8_t>(at * 7 % 251);
    }
    net_ncnn::Net classifier;
    net_ncnn::Answers packed, padded;
    if (classifier.run({rgb.data(), 50, 37}, packed).ok() || !classifier.load(folders[1]).ok()) return 1;
    if (!classifier.run({rgb.data(), 50, 37}, packed).ok()) return 2;
    if (!classifier.run({bgra.data(), 50, 37, 256, net_ncnn::Color::bgra}, padded).ok()) return 3;
    if (packed.outputs[0].floats != padded.outputs[0].floats) return 4;
    if (classifier.run({rgb.data(), 50, 37, 50}, packed).code != net_ncnn::Status::refused) return 5;

    conv2d_ncnn::Conv2d other;
    conv2d_ncnn::Answers answers;
    std::vector<float> values(2 * 3 * 7 * 5);
    for (size_t at = 0; at < values.size(); ++at) values[at] = at % 11 / 10.0f;
    if (!other.load(folders[2]).ok()) return 6;
    if (!other.run(conv2d_ncnn::Tensor::of_floats({2, 3, 7, 5}, values), answers).ok()) return 6;
    for (const float value : answers.outputs[0].floats) std::printf("%.8g ", value);
}
"""


@pytest.fixture(scope="module")
def with_cpp(once):
    def build(project):
        outputs, chosen = {"logits": {"kind": "classes", "names": NAMES}}, targets("ncnn", devices=["cpp"])
        project.create("Classifier", chosen, image_input(resize="center_crop", crop_fraction=0.9), outputs=outputs)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CXX", COMPILER["CXX"])
            patch.setitem(ENVIRONMENT, "CXX", COMPILER["CXX"])
            project.release()

    return once("with_cpp", build)


def cmake(project, source, *options):
    configure = ["cmake", "-S", source, "-B", "build", f"-DCMAKE_PREFIX_PATH={cache_folder()}", *options]
    project.run(*configure, "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_CXX_FLAGS=-Werror").ok()
    project.run("cmake", "--build", "build").ok()


def test_every_sample_has_run_through_it_and_the_release_says_so(with_cpp):
    run = next(run for run in with_cpp.verdict("ncnn").runs if run.ran_on == "cpp")
    assert run.passed and run.outputs[0].samples == 32 and 0 < run.outputs[0].error < 0.01
    assert "cpp" in with_cpp.manifest().targets["ncnn"].ran_on
    assert b"Its ncnn adapter has run on the computer" in with_cpp.released()["ncnn/README.md"]
    assert not any("resize" in warning for warning in with_cpp.verdict("ncnn").warnings)
    assert any("call Net::run with the whole photo" in note for note in with_cpp.verdict("ncnn").notes)


def test_predict_gives_pytorchs_answers_and_selftest_names_a_wrong_step(with_cpp, project):
    from torchvision import transforms

    shutil.copytree(with_cpp / "artifacts/net/release/ncnn", project / "ncnn")
    cmake(project, "ncnn/cpp")
    steps = [transforms.Resize(35), transforms.CenterCrop(32), transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
    network = trained("Classifier")
    for number, size in enumerate([(613, 200), (33, 77), (9, 9)]):
        (photo := pictures()[number * 9].resize(size, Image.BICUBIC)).save(project / "photo.ppm")
        scores = network(transforms.Compose(steps)(photo)[None]).softmax(1)[0].topk(5)
        for command in ["build/predict", "ncnn"], [sys.executable, "ncnn/run.py", "--json"]:
            answer = json.loads(project.run(*command, "photo.ppm").ok().out)["logits"]
            assert [(one["index"], one["label"]) for one in answer] == [(at, NAMES[at]) for at in scores.indices]
            np.testing.assert_allclose([one["score"] for one in answer], scores.values.detach(), atol=2e-3)
    (project / "cut.ppm").write_bytes((project / "photo.ppm").read_bytes()[:-1])
    np.save(project / "small.npy", np.zeros((1, 3, 8, 8), np.float32))
    for file, said in ("cut.ppm", "no whole .ppm"), ("small.npy", "takes [1, 3, 32, 32]"):
        refused = project.run("build/predict", "ncnn", file)
        assert (refused.code, refused.out) == (2, "") and said in refused.err

    assert "WRONG" not in project.run("build/selftest", "ncnn").ok().out
    weights = (project / "ncnn/model.bin").read_bytes()
    (project / "ncnn/model.bin").write_bytes(weights[:40] + bytes(200) + weights[240:])
    source = project / "ncnn/cpp/src/description.cpp"
    source.write_text(source.read_text().replace("crop_fraction = 0.9", "crop_fraction = 0.8"))
    project.run("cmake", "--build", "build").ok()
    failed = project.run("build/selftest", "ncnn")
    assert failed.code == 1 and "WRONG resize" in failed.out and "WRONG network" in failed.out


def test_two_models_link_into_one_program(with_cpp, project):
    """The second has a batch, and channels that ncnn pads."""
    torch.manual_seed(0)
    other, samples = torch.nn.Conv2d(3, 5, 3).eval(), [torch.rand(2, 3, 7, 5) for _ in range(8)]
    assert paritygate.convert(other, samples, "ncnn", "fp32", project / "other", emulate=False).passed
    folders = [with_cpp / "artifacts/net/release/ncnn", project / "other/ncnn"]
    (project / "main.cpp").write_text(APPLICATION)
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(app CXX)\nadd_executable(app main.cpp)\n"
        + "".join(f"add_subdirectory({folder}/cpp {at})\n" for at, folder in enumerate(folders))
        + "target_link_libraries(app net_ncnn conv2d_ncnn)\n"
    )
    cmake(project, ".")
    expected = other((torch.arange(210) % 11 / 10).reshape(2, 3, 7, 5)).detach().ravel()
    np.testing.assert_allclose(np.float32(project.run("build/app", *folders).ok().out.split()), expected, atol=1e-5)


def test_with_no_compiler_there_is_no_cpp_and_with_one_it_is_the_same_each_time(with_cpp, tmp_path, monkeypatch):
    project, first = with_cpp.copy(tmp_path / "project"), with_cpp.released()
    with project.params() as params:
        del params["targets"]["ncnn"]["devices"]

    def cpp_files():
        for stage in ["plan"], ["gate_target", "ncnn"], ["release", "net"]:
            project.stage(*stage)
        return {name: data for name, data in project.released().items() if "/cpp/" in name}

    assert cpp_files() == {name: data for name, data in first.items() if "/cpp/" in name} != {}
    assert b"adapter has not run" in project.released()["ncnn/README.md"]
    monkeypatch.setenv("CXX", "none")
    assert cpp_files() == {} and any("Install g++" in note for note in project.verdict("ncnn").notes)
    monkeypatch.setenv("CXX", "false")
    assert cpp_files() == {} and any("does not compile" in one for one in project.verdict("ncnn").warnings)


def test_a_runtime_with_no_sdk_says_which_key_it_needs(project):
    project.create("Classifier", targets("mnn", devices=["cpp"])).export()
    with pytest.raises(Unavailable, match=r"Set tools\.sdks\.mnn"):
        project.target("mnn")


@pytest.mark.skipif(not UNPACKED.exists(), reason=".ci/run unpacks adbd")
def test_adb_runs_every_sample_reports_its_cost_and_cleans_up(with_cpp, tmp_path, monkeypatch):
    project, before = with_cpp.copy(tmp_path / "project"), set(Path("/tmp").glob("paritygate-" + "?" * 12))
    with adbd(tmp_path, monkeypatch) as (serial, device):
        listening = [one.laddr.ip for one in psutil.Process(device.pid).net_connections() if one.status == "LISTEN"]
        assert listening == ["::ffff:127.0.0.1"]
        with project.params() as params:
            params["targets"]["ncnn"] |= {"devices": [f"adb:{serial}"], "gate": {"max_memory_mb": 100}}
            params["tools"]["sdks"] = {"ncnn": str(cache_folder())}  # which spares a second build of it
        project.stage("plan")
        project.stage("gate_target", "ncnn")
        run = next(run for run in project.verdict("ncnn").runs if run.ran_on == "adb")
        assert run.passed and run.outputs[0].samples == 32 and run.measured.checks[0].passed
        assert 0 < run.measured.median_ms <= run.measured.p95_ms and run.measured.peak_memory_mb > 1
        assert any("has run on a device, over adb" in note for note in project.verdict("ncnn").notes)
        missing = project.cli("verify", "artifacts/net/release", "--device", "adb:absent", env=dict(os.environ))
        assert missing.code == 3 and "adb reaches no device" in missing.text
    assert set(Path("/tmp").glob("paritygate-" + "?" * 12)) == before
