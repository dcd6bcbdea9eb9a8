"""A board that the vendor's toolkit reaches from this computer, as `board` or `board:ID`."""

from paritygate.pipeline.places.base import Place


class Board(Place):
    kind = "board"

    def describe(self) -> str:
        return f"the board {self.address}" if self.address else "the attached board"
