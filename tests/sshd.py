"""A real sshd on loopback, and an `ssh` on PATH that reads a configuration of its own in the place of the user's."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from tests.project import wait_until

SERVER = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host
AuthorizedKeysFile {folder}/user.pub
PidFile none
StrictModes no
UsePAM no
PermitRootLogin prohibit-password
SetEnv TMPDIR={folder}/tmp PYTHONPATH={folder}/site ORT_DISABLE_TELEMETRY=1
"""
CLIENT = """
Host board
  UserKnownHostsFile {folder}/known
Host *
  HostName 127.0.0.1
  Port {port}
  IdentityFile {folder}/user
  IdentitiesOnly yes
  UserKnownHostsFile {folder}/none
  GlobalKnownHostsFile /dev/null
"""


@contextlib.contextmanager
def sshd(folder):
    """The host `board` is known, and `stranger` is the same server with its key unknown. `bin` is for PATH."""
    for name in "bin", "tmp", "site":
        (folder / name).mkdir()
    for key in "host", "user":
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    (folder / "server").write_text(SERVER.format(folder=folder, port=port))
    (folder / "client").write_text(CLIENT.format(folder=folder, port=port))
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    script(folder / "bin/ssh", f'exec {shutil.which("ssh")} -F {folder}/client "$@"')
    script(folder / "a python's; name", f'echo "Welcome to the board"; exec {sys.executable} "$@"')
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    with subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", folder / "server", "-E", folder / "log"]) as server:
        try:
            wait_until(lambda: (folder / "log").exists() and "listening" in (folder / "log").read_text())
            yield folder
        finally:
            server.kill()


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
