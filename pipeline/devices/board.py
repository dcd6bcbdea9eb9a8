"""A board that the vendor's toolkit reaches from this computer, as `board` or `board:ID`."""

from paritygate.pipeline.devices.base import Device


class Board(Device):
    kind = "board"

    def describe(self) -> str:
        return f"the board {self.address}" if self.address else "the attached board"
