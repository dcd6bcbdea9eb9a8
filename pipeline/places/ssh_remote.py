"""Sent to an ssh host as text: it receives a bundle on standard input, serves its run.py, and then deletes it."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile


def main() -> None:
    for number in signal.SIGHUP, signal.SIGTERM:
        signal.signal(number, lambda *_: sys.exit(1))
    with open(0, "rb", buffering=0) as incoming, tempfile.TemporaryDirectory(prefix="paritygate-") as folder:
        os.write(1, b"paritygate message [{}, []]\n")
        for name, size in json.loads(incoming.readline()):
            os.makedirs(os.path.dirname(os.path.join(folder, name)), exist_ok=True)
            with open(os.path.join(folder, name), "wb") as file:
                while file.tell() < size:
                    if not file.write(incoming.read(min(size - file.tell(), 1 << 20))):
                        sys.exit("the connection dropped")
        process = subprocess.Popen([sys.executable, "run.py", "--serve"], cwd=folder)
        connection = select.poll()
        connection.register(1, select.POLLERR)
        try:
            while process.poll() is None and not connection.poll(50):  # a model may hang with nobody left to wait
                pass
        finally:
            process.kill()
        code = process.wait()
        sys.exit(f"run.py crashed ({signal.Signals(-code).name})" if code < 0 else code)


if __name__ == "__main__":
    main()
