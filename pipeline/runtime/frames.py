"""Where a photo lies within the model's input, so that answers can be given in the photo's own pixels."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np


class Frame(NamedTuple):
    """`photo` and `input` are widths and heights. `place` is the photo's left, top, width and height in the input."""

    photo: tuple[int, int]
    input: tuple[int, int]
    place: tuple[float, ...]  # in shares of the input; a cropped photo reaches beyond it

    def in_photo(self, points: Any, in_shares: bool) -> Any:
        """Rows of x and y in the input, as pixels of the photo. Those outside it move to its edge."""
        shares = points if in_shares else points / self.input
        return ((shares - self.place[:2]) / self.place[2:]).clip(0, 1) * self.photo

    def centers(self, axis: int) -> Any:
        """The centres of the photo's columns (0) or rows (1), in shares of the input."""
        return self.place[axis] + (np.arange(self.photo[axis]) + 0.5) / self.photo[axis] * self.place[axis + 2]
