"""Debian's real adbd on loopback, with an adb server of its own. .ci/run unpacks it."""

import contextlib
import os
import socket
import subprocess

from tests.project import ROOT, wait_until

UNPACKED = ROOT / ".venv-adbd"
# adbd has no setting for its address, and would listen on every interface and on a virtual machine's socket.
ONLY_LOOPBACK = """
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

int socket(int family, int type, int protocol) {
    if (family == AF_INET6 || family == AF_UNIX) return syscall(SYS_socket, family, type, protocol);
    errno = EAFNOSUPPORT;
    return -1;
}

int bind(int own, __CONST_SOCKADDR_ARG address, socklen_t length) {
    if (address.__sockaddr__->sa_family != AF_INET6) return syscall(SYS_bind, own, address.__sockaddr__, length);
    struct sockaddr_in6 local = *address.__sockaddr_in6__;
    inet_pton(AF_INET6, "::ffff:127.0.0.1", &local.sin6_addr);
    return syscall(SYS_bind, own, &local, sizeof(local));
}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@contextlib.contextmanager
def adbd(folder, monkeypatch):
    """Gives the device's serial and its process."""
    (folder / "loopback.c").write_text(ONLY_LOOPBACK)
    subprocess.run(["gcc", "-shared", "-fPIC", "loopback.c", "-o", "loopback.so"], cwd=folder, check=True)
    port, server = free_port(), free_port()
    # The server looks for no emulator, USB device or network service.
    quiet = {"ADB_EMU": "0", "ADB_USB": "0", "ADB_MDNS": "0"}
    for name, value in (quiet | {"ANDROID_ADB_SERVER_PORT": str(server)}).items():
        monkeypatch.setenv(name, value)
    own = {"ADBD_PORT": str(port), "LD_PRELOAD": str(folder / "loopback.so"), "PATH": "/usr/bin:/bin"}
    own["LD_LIBRARY_PATH"] = str(next(UNPACKED.glob("usr/lib/*/android")))
    program, serial = UNPACKED / "usr/lib/android-sdk/platform-tools/adbd", f"127.0.0.1:{port}"

    def adb(*arguments):
        environment = os.environ | {"HOME": str(folder)}  # for the key that it makes
        return subprocess.run(["adb", *arguments], env=environment, capture_output=True, text=True, timeout=60).stdout

    with (folder / "adbd.log").open("w") as log, subprocess.Popen([program], env=own, stdout=log, stderr=log) as device:
        try:
            wait_until(lambda: device.poll() is not None or "connected to" in adb("connect", serial))
            assert device.poll() is None, (folder / "adbd.log").read_text()
            adb("-s", serial, "wait-for-device")
            yield serial, device
        finally:
            adb("kill-server")
            device.kill()
