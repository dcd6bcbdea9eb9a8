"""The two places that every gate has, and that the user does not list. A backend opens both."""

from paritygate.pipeline.places.base import Authority, Place
from paritygate.pipeline.places.cpu import Cpu
from paritygate.pipeline.places.session import Session
from paritygate.schemas.verdict import Role


class Host(Cpu):
    """Where a network runs first: this computer's CPU in fp32, or the vendor's simulator. `name` is the run's role."""

    def __init__(self, name: Role = Role.MODEL) -> None:
        super().__init__(name.value)

    def computes_in_fp16(self, session: Session) -> bool:
        return False


class Screen(Place):
    """This computer, with each tensor rounded to fp16. It cannot see the sums inside a layer."""

    kind = Role.SCREEN.value
    authority = Authority.ESTIMATE
    crash_fix = "Run again. If it repeats, set `arithmetic: fp32` on the target, or list an Arm board under `devices`."

    def describe(self) -> str:
        return "the fp16 screen"

    def computes_in_fp16(self, session: Session) -> bool:
        return True
