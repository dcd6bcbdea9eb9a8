"""A board that the vendor's toolkit reaches from this computer, as `board` or `board:ID`."""

from paritygate.pipeline.devices.base import Device


class Board(Device):
    kind = "board"

    def describe(self) -> str:
        address = self.name.partition(":")[2]
        return f"the board {address}" if address else "the attached board"
