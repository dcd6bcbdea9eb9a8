"""Building ncnn's C++ library from its source package, into the user's cache.

All its layers would take long. So a build has those of the models so far, and grows when one needs more.
"""

import hashlib
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import urllib.request
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock
from uv import find_uv_bin

from paritygate.pipeline._support.errors import Unavailable
from paritygate.pipeline._support.installing import cache_folder, install_once, is_intact
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import say
from paritygate.pipeline.cpp.cmake import Toolchain, cmake

# ncnn's own functions create these, whatever the model has.
_ALWAYS = ["Input", "Split", "Bias", "Cast", "Crop", "Dequantize", "Flatten", "Packing", "Padding", "Quantize"]
_ALWAYS += ["Requantize", "Scale", "Clip", "HardSwish", "Mish", "ReLU", "Sigmoid"]
_OFF = ["BUILD_TOOLS", "BUILD_EXAMPLES", "BUILD_BENCHMARK", "BUILD_TESTS", "C_API", "VULKAN", "BF16", "WEIGHT_QUANT"]
# On this computer it is not timed, and each further instruction set would compile every layer once more.
_OFF_ON_HOST = ["RUNTIME_CPU", "AVX", "OPENMP"]
_OFF_ON_DEVICE = ["AVX", "ARM86SVE", "ARM84BF16"]
_USED = re.compile(r'LayerType::(\w+)|#include "(\w+)_(?:x86|arm)\.h"|(\w+)_(?:x86|arm)_utility')
_OWN_BUILD = "Or install ncnn yourself, and set tools.sdks.ncnn to its folder."


def built_library(version: str, layers: Iterable[str], toolchain: Toolchain, workspace: Workspace) -> Path:
    """The folder in which a library with those layers is installed. It raises Unavailable if there can be none."""
    source, key = cache_folder() / f"source-ncnn-{version}", hashlib.sha256(repr(toolchain).encode()).hexdigest()[:8]
    # CMake finds a package in a folder that starts with its name, so only this computer's does.
    folder = cache_folder() / (f"device-ncnn-{version}-{key}" if toolchain.for_device else f"ncnn-{version}")
    try:
        install_once(source, lambda: _download(version, source), is_intact)
        with FileLock(f"{folder}.lock"):
            listed = folder / f"layers-{key}.txt"
            if not (listed.exists() and any(folder.glob("lib*/libncnn.a"))):  # another compiler's, or unfinished
                shutil.rmtree(folder, ignore_errors=True)
            built = set(listed.read_text("utf-8").split()) if listed.exists() else set()
            if not built.issuperset(wanted := _with_what_they_use([*_ALWAYS, *layers], source)):
                say(f"  Building ncnn's C++ library in {folder} (once for these layers; a few minutes)")
                _build(source, folder, version, built | wanted, toolchain, workspace)
                listed.write_text("\n".join(sorted(built | wanted)), "utf-8")
    except (OSError, tarfile.TarError) as error:
        raise Unavailable(f"ncnn's source could not be set up in paritygate's cache ({error}). {_OWN_BUILD}") from None
    return folder


def _download(version: str, folder: Path) -> None:
    """uv finds the file on the user's own index. No installer takes it, since it stamps today's date as its version."""
    command = [
        find_uv_bin(),
        "pip",
        "compile",
        "--quiet",
        "--no-deps",
        "--python",
        sys.executable,
        "--format=pylock.toml",
        "-",
    ]
    found = subprocess.run(command, input=f"ncnn=={version}", capture_output=True, text=True, check=False)
    package = {} if found.returncode else tomllib.loads(found.stdout)["packages"][0].get("sdist", {})
    if "url" not in package:
        raise Unavailable(f"Your package index has no source of ncnn {version}, or cannot be reached. {_OWN_BUILD}")
    folder.mkdir()
    with (
        urllib.request.urlopen(package["url"], timeout=60) as reply,
        (archive := folder / "archive").open("wb") as file,
    ):
        shutil.copyfileobj(reply, file)
    if hashlib.sha256(archive.read_bytes()).hexdigest() != package["hashes"]["sha256"]:
        raise Unavailable("The download of ncnn's source is damaged. Run again.")
    with tarfile.open(archive) as tar:
        for member in tar:
            member.name = member.name.partition("/")[2]
            if member.name.startswith(("src/", "cmake/", "CMakeLists.txt", "LICENSE")):
                tar.extract(member, folder, filter="data")
    archive.unlink()


def _with_what_they_use(layers: list[str], source: Path) -> set[str]:
    """Their names in lower case. A layer may create others or call their code, and then needs those built too."""
    wanted, folder = set[str](), source / "src/layer"
    while layers:
        if (name := layers.pop().lower()) not in wanted and (folder / f"{name}.cpp").exists():
            wanted.add(name)
            for file in [folder / f"{name}.cpp", *folder.glob(f"x86/{name}_*"), *folder.glob(f"arm/{name}_*")]:
                layers += map("".join, _USED.findall(file.read_text("latin-1")))
    return wanted


def _build(
    source: Path, folder: Path, version: str, layers: set[str], toolchain: Toolchain, workspace: Workspace
) -> None:
    known = re.findall(r"^ncnn_add_layer\((\w+)", (source / "src/CMakeLists.txt").read_text("utf-8"), re.MULTILINE)
    options = [f"-DWITH_LAYER_{name.lower()}={'ON' if name.lower() in layers else 'OFF'}" for name in known]
    options += [f"-DNCNN_{name}=OFF" for name in _OFF + (_OFF_ON_DEVICE if toolchain.for_device else _OFF_ON_HOST)]
    options += [f"-DNCNN_VERSION={version.rpartition('.')[2]}", f"-DCMAKE_INSTALL_PREFIX={folder}"]
    options += ["-DNCNN_SIMPLEOMP=ON"] if toolchain.for_device else ["-DCMAKE_BUILD_TYPE=None", "-DCMAKE_CXX_FLAGS=-O1"]
    what = "ncnn's C++ library"
    cmake(["-S", source, "-B", folder / "build", *toolchain.options, *options], what, workspace)
    cmake(["--build", folder / "build", "--target", "install", "--parallel", str(workspace.threads)], what, workspace)
