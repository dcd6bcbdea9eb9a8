"""A vendor's simulator of its chip. It runs a build that is still in the converter's memory, and never a file.

So its sessions come from `Backend.build`, and what they give is recorded there for the gate.
"""

from paritygate.pipeline._support.errors import Unavailable
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.places.base import Place, Processor, Runnable
from paritygate.pipeline.places.session import Session


class Simulator(Place):
    kind = "simulator"
    processors = (Processor.NPU,)

    def describe(self) -> str:
        return "the vendor's simulator"

    def open(self, model: Runnable, workspace: Workspace) -> Session:
        raise Unavailable("it needs a board: use --device board, or --outputs")
