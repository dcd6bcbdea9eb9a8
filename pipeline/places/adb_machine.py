"""A folder on a device that adb reaches, and the toolchain that builds programs for that device."""

import os
import platform
import re
import secrets
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from paritygate.pipeline._support.errors import ToolError, Unavailable
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.cpp.cmake import Toolchain, host_toolchain
from paritygate.pipeline.cpp.programs import failure, run
from paritygate.pipeline.places.compiled_session import Machine
from paritygate.pipeline.places.ssh_session import describe_cpu

TOOLCHAIN_VARIABLE = "PARITYGATE_TOOLCHAIN"
_NDK_VARIABLES = "ANDROID_NDK", "ANDROID_NDK_HOME", "ANDROID_NDK_ROOT"
_NDK_FILE = "build/cmake/android.toolchain.cmake"
_LOWEST_ANDROID, _HIGHEST_ANDROID = 21, 24  # API levels to build for; every NDK since r19 has these
_CROSS_COMPILERS = {"aarch64": "aarch64-linux-gnu-g++", "armv7l": "arm-linux-gnueabihf-g++"}
_STATIC = "-DCMAKE_EXE_LINKER_FLAGS=-static-libstdc++ -static-libgcc"
_STATUS = "paritygate-status"  # an older adbd does not pass a command's exit code on
_CLEAN_UP_SECONDS = 20


class AdbMachine(Machine):
    def __init__(self, serial: str, workspace: Workspace) -> None:
        if not shutil.which("adb"):
            raise Unavailable("There is no `adb` on this computer. Install Android's platform tools.")
        self.workspace, self._adb = workspace, ["adb", *(["-s", serial] if serial else [])]
        if (done := self._shell("uname -m")).returncode:
            fix = "Make `adb devices` list it as `device`. If it lists several, write adb:SERIAL."
            raise Unavailable(f"adb reaches no device: {failure(done)}.\n  Fix: {fix}", workspace.log)
        self.architecture = done.stdout.strip()
        self._android = self._shell("getprop ro.product.cpu.abi && getprop ro.build.version.sdk")
        self._is_android = not self._android.returncode and len(self._android.stdout.split()) == 2
        self.cpu = describe_cpu(self.architecture, self._shell("cat /proc/cpuinfo").stdout)
        self.folder = f"{'/data/local/tmp' if self._is_android else '/tmp'}/paritygate-{secrets.token_hex(6)}"
        if (done := self._shell(f"mkdir -m 700 {self.folder}")).returncode:
            raise Unavailable(f"adb cannot make a folder on the device: {failure(done)}.", workspace.log)

    def toolchain(self) -> Toolchain:
        """The one that the user has stated, or else the usual one for the device."""
        stated = os.environ.get(TOOLCHAIN_VARIABLE) or self.workspace.tools.toolchain
        if self._is_android:
            stated = stated or next(filter(None, map(os.environ.get, _NDK_VARIABLES)), None)
            if not (stated and Path(stated, _NDK_FILE).is_file()):
                raise Unavailable(
                    "The device runs Android. Set tools.toolchain, or ANDROID_NDK, to the folder of your NDK."
                )
            abi, level = self._android.stdout.split()
            options = (
                f"-DANDROID_ABI={abi}",
                f"-DANDROID_PLATFORM={max(min(int(level), _HIGHEST_ANDROID), _LOWEST_ANDROID)}",
            )
            return Toolchain((f"-DCMAKE_TOOLCHAIN_FILE={Path(stated, _NDK_FILE).absolute()}", *options), True)
        if not stated and self.architecture == platform.machine():
            return Toolchain((*host_toolchain().options, _STATIC), True)
        return linux_toolchain(stated or _CROSS_COMPILERS.get(self.architecture, ""), self.architecture)

    def put(self, files: Sequence[Path]) -> None:
        for file in files:
            self._transfer("push", str(file.resolve()), f"{self.folder}/{file.name}")

    def get(self, name: str, file: Path) -> None:
        self._transfer("pull", f"{self.folder}/{name}", str(file.absolute()))

    def run(self, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        start = f"cd {self.folder} && chmod 700 {program} && LD_LIBRARY_PATH={self.folder}:$LD_LIBRARY_PATH ./{program}"
        return self._shell(f"{start} {shlex.join(arguments)}")

    def close(self) -> None:
        """It also stops a program that hangs, which an older adbd leaves running."""
        tools = self.workspace.tools.model_copy(update={"timeout": _CLEAN_UP_SECONDS})
        is_ours = f'case "$(readlink $p/exe)" in {self.folder}/*)'
        stop = f"for p in /proc/[0-9]*; do {is_ours} kill -9 ${{p#/proc/}};; esac; done"
        with suppress(ToolError):
            run([*self._adb, "shell", f"{stop}; rm -rf {self.folder}"], replace(self.workspace, tools=tools))

    def _shell(self, command: str) -> subprocess.CompletedProcess[str]:
        done = run([*self._adb, "shell", f"{command}; echo {_STATUS} $?"], self.workspace)
        said, found, code = done.stdout.rpartition(_STATUS)
        return subprocess.CompletedProcess(done.args, int(code) if found else 1, said if found else code, done.stderr)

    def _transfer(self, way: str, source: str, destination: str) -> None:
        if (done := run([*self._adb, way, source, destination], self.workspace)).returncode:
            raise ToolError(f"adb {way} fails: {failure(done)}", self.workspace.log)


def linux_toolchain(stated: str, architecture: str) -> Toolchain:
    """From a CMake toolchain file, or from a cross compiler for C++."""
    if stated.endswith(".cmake") and Path(stated).is_file():
        return Toolchain((f"-DCMAKE_TOOLCHAIN_FILE={Path(stated).absolute()}", _STATIC), True)
    if not (compiler := shutil.which(stated)):
        raise Unavailable(
            f"The device runs Linux on {architecture}, and there is no compiler {stated or 'for that'}. "
            "Set tools.toolchain to a cross compiler for C++, or to a CMake toolchain file."
        )
    system = "-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_SYSTEM_PROCESSOR={architecture}"
    compiler = os.path.abspath(compiler)
    for_c = re.sub(r"clang\+\+$", "clang", re.sub(r"(?<!clan)g\+\+$", "gcc", compiler))
    return Toolchain((*system, f"-DCMAKE_CXX_COMPILER={compiler}", f"-DCMAKE_C_COMPILER={for_c}", _STATIC), True)
