"""A board or a phone that the user's own `ssh` reaches, as `ssh:HOST`. It needs Python, numpy and the runtime."""

import re

from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.places.base import Place, Processor, Runnable
from paritygate.pipeline.places.session import Session

_DESTINATION = re.compile(r"\w[\w.@:/%+\[\]-]*")  # ssh would take a leading dash for an option


class Ssh(Place):
    kind = "ssh"
    is_timed = True
    processors = (Processor.CPU, Processor.NPU)

    def problem(self) -> str | None:
        if _DESTINATION.fullmatch(self.address):
            return None
        return f"`{self.name}` names no host. Write ssh:HOST or ssh:USER@HOST, and put options in ~/.ssh/config."

    def describe(self) -> str:
        return self.address

    def open(self, model: Runnable, workspace: Workspace) -> Session:
        from paritygate.pipeline.places.ssh_session import open_over_ssh

        return open_over_ssh(self.address, self.kind, model, workspace)
