"""The C++ of a ResNet-18 release: its resize against Pillow's, and the whole class against bare ncnn.

python -m benchmarks.cpp [--arm]

--arm also builds it for aarch64, with Debian's g++-aarch64-linux-gnu, and runs it on the emulator.
"""

import json
import statistics
import subprocess
import sys
import time

import numpy as np
from PIL import Image

from benchmarks.projects import resnet_project
from paritygate.pipeline._support.installing import cache_folder
from paritygate.pipeline._support.process.workspace import outside_workspace
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.cpp.cmake import build, cmake, host_toolchain
from paritygate.pipeline.places.adb_machine import linux_toolchain
from paritygate.pipeline.places.emulator.environment import emulated_python
from paritygate.schemas.bundle import Bundle
from tests.project import targets

ROUNDS, ARM_PHOTOS = 41, 3
# It prints the CPU seconds of the resize and normalisation of a frame, of the class, and of ncnn alone.
TIMING = r"""
#include <net.h>
#include <ctime>
#include <iostream>

#include "src/image.h"
#include "src/steps.h"
#include "tools/files.h"

using namespace net_ncnn;

template <class Work> double timed(Work work) {
    const std::clock_t start = std::clock();
    work();
    return 1.0 * (std::clock() - start) / CLOCKS_PER_SEC;
}

int main(int, char** words) {
    const Port& port = description().inputs[0];
    const std::string folder = words[1];
    Tensor frame, photo, pixels;
    Net model;
    ncnn::Net bare;
    bare.opt.num_threads = 1;
    if (!read_input(words[2], port, frame).ok() || !read_input(words[3], port, photo).ok()) return 1;
    if (!model.load(folder, 1).ok() || bare.load_param((folder + "/model.param").c_str())) return 1;
    if (bare.load_model((folder + "/model.bin").c_str())) return 1;
    ncnn::Mat input(224, 224, 3);
    input.fill(0.5f);
    Frame place;
    Answers answers;
    for (std::string line; std::getline(std::cin, line);) {
        std::cout << timed([&] { (void)prepare(as_image(frame), port, pixels, place), as_file_takes(pixels, port); });
        std::cout << " " << timed([&] { (void)model.run(as_image(photo), answers); });
        std::cout << " " << timed([&] { (void)model.run(as_image(frame), answers); });
        std::cout << " " << timed([&] {
            ncnn::Mat output;
            ncnn::Extractor extractor = bare.create_extractor();
            extractor.input("in0", input), extractor.extract("out0", output);
        }) << std::endl;
    }
}
"""
LISTS = """cmake_minimum_required(VERSION 3.16)
project(timing CXX)
add_subdirectory({target}/cpp model)
add_executable(timing timing.cpp {target}/cpp/tools/files.cpp)
find_package(ncnn REQUIRED)
target_link_libraries(timing net_ncnn ncnn)
"""


def wheel_seconds(target):
    """The time of ncnn's own build, which uses all that the CPU has."""
    import ncnn

    net, image = ncnn.Net(), ncnn.Mat(np.full((3, 224, 224), 0.5, np.float32)).clone()
    net.opt.num_threads = 1
    net.load_param(str(target / "model.param"))
    net.load_model(str(target / "model.bin"))

    def once():
        start = time.process_time()
        with net.create_extractor() as extractor:
            extractor.input("in0", image)
            extractor.extract("out0")
        return time.process_time() - start

    return once


def speed(target, photo, workspace):
    folder, recipe = (
        workspace.scratch,
        Bundle.model_validate_json((target / "model.json").read_bytes()).inputs[0].pixels,
    )
    (frame := photo.resize((1920, 1080), Image.BICUBIC)).save(folder / "frame.ppm")
    photo.save(folder / "photo.ppm")
    (folder / "timing.cpp").write_text(TIMING)
    (folder / "CMakeLists.txt").write_text(LISTS.format(target=target))
    options = [*host_toolchain().options, "-DCMAKE_BUILD_TYPE=Release", f"-DCMAKE_PREFIX_PATH={cache_folder()}"]
    cmake(["-S", folder, "-B", folder / "build", *options], "The timing program", workspace)
    cmake(["--build", folder / "build"], "The timing program", workspace)
    command, rounds = [folder / "build/timing", target, folder / "frame.ppm", folder / "photo.ppm"], []
    wheel = wheel_seconds(target)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as timing:
        for _ in range(ROUNDS):
            timing.stdin.write("\n")
            own, start = list(map(float, timing.stdout.readline().split())), time.process_time()
            (np.asarray(frame.resize((224, 224), Image.BILINEAR)) - np.float32(recipe.mean)) * np.float32(recipe.norm)
            rounds.append([*own, time.process_time() - start, wheel()])
    prepare, on_photo, on_frame, bare, pillow, fast = map(statistics.median, zip(*rounds, strict=True))
    print(f"resize and normalisation of a 1080p frame: {prepare / pillow:.2f} times Pillow's ({prepare * 1e3:.1f} ms)")
    print(f"the class on a photo of {photo.width} × {photo.height}: {on_photo / bare:.3f} times bare ncnn")
    print(f"the class on a 1080p frame: {on_frame / bare:.3f} times bare ncnn ({bare * 1e3:.0f} ms)")
    print(f"the resize of that frame is {prepare / fast:.0%} of the time of ncnn's own wheel ({fast * 1e3:.0f} ms)")


def on_arm(target, photos, workspace):
    backend, bundle = backend_named("ncnn"), Bundle.model_validate_json((target / "model.json").read_bytes())
    adapter = backend.runnable(backend.model_files(target), bundle.interface, bundle.runtime).adapter
    toolchain = linux_toolchain("aarch64-linux-gnu-g++", "aarch64")
    selftest, predict = (
        build(target / "cpp", adapter, toolchain, name, workspace)[0] for name in ("selftest", "predict")
    )
    emulator = emulated_python(bundle.runtime, "cortex-a76", workspace)[0]
    qemu = [emulator, "-L", "/usr/aarch64-linux-gnu", "-cpu", "cortex-a76"]
    print(f"selftest on aarch64 exits with {subprocess.run([*qemu, selftest, target]).returncode}")
    for photo in photos:
        photo.save(file := workspace.scratch / "photo.ppm")
        commands = [*qemu, predict, target, file, "--threads", "1"], [sys.executable, target / "run.py", file, "--json"]
        got, wanted = (json.loads(subprocess.check_output(command))["logits"][0] for command in commands)
        print(
            f"aarch64: class {got['index']} at {got['score']:.3f}; run.py: {wanted['index']} at {wanted['score']:.3f}"
        )


if __name__ == "__main__":
    project = resnet_project("resnet18", "cpp", 16, targets("ncnn", devices=["cpp"]))
    project.release()
    print(*project.verdict("ncnn").notes, sep="\n")
    photos = [Image.open(file).convert("RGB") for file in sorted((project / "photos").glob("*.jpg"))[:ARM_PHOTOS]]
    with outside_workspace("cpp") as workspace:
        speed(project / "artifacts/net/release/ncnn", photos[0], workspace.inside("speed"))
        if "--arm" in sys.argv:
            on_arm(project / "artifacts/net/release/ncnn", photos, workspace.inside("arm"))
