"""A board that the vendor's toolkit reaches from this computer, as `board` or `board:ID`."""

from paritygate.pipeline.places.base import Place, Processor


class Board(Place):
    kind = "board"
    processors = (Processor.NPU,)

    def describe(self) -> str:
        return f"the board {self.address}" if self.address else "the attached board"
