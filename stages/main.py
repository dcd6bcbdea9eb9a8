"""`paritygate-stage STAGE [KEY]`, which dvc.yaml calls. It hands the stage to a warm process, so it imports little."""

import os
import signal
import sys
from contextlib import suppress
from importlib import import_module

from paritygate.pipeline._support.process.lifetime import die_with_parent
from paritygate.pipeline._support.process.warm import Fork, keep_warm
from paritygate.stages._warm import warm_stage_process

_RUNNING = f"{__package__}._running"
_START_SECONDS = 120


def main(fork: bool = True) -> None:
    """Runs the stage. Without `fork` it runs in this very process, as `plan` always does."""
    if tie := die_with_parent():  # a killed `dvc` would leave its stage running beside the next run
        tie()
    if "DVC_STAGE" in os.environ:  # then the parent is `dvc repro` or `paritygate build`, and more stages follow
        keep_warm(os.getppid())
    call = [_RUNNING, *sys.argv[1:]]
    try:
        if (
            fork
            and len(call) == 3
            and (child := warm_stage_process().fork(call, os.environ, os.getcwd(), [1, 2], _START_SECONDS))
        ):
            sys.exit(_exit_code(child))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    import_module(_RUNNING).main(*sys.argv[1:])


def _exit_code(child: Fork) -> int:
    try:
        code = child.wait()
    except KeyboardInterrupt:  # the child is outside the terminal's process group, and cleans up if it is told
        with suppress(ProcessLookupError):
            os.kill(child.pid, signal.SIGINT)
        code = child.wait()
    if code < 0:
        print(f"✗ The stage was killed ({signal.Signals(-code).name}). Check the free memory.", file=sys.stderr)
    return code if code >= 0 else 128 - code
