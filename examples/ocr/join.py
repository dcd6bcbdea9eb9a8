from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

ALPHABET = ["", *Path("alphabet.txt").read_text(encoding="utf-8").split("\n"), " "]


def read(photo, detector, recogniser):
    is_text, lines = (detector(photo)[0, 0] > 0.3).astype(np.uint8), []
    for left, top, width, height, area in cv2.connectedComponentsWithStats(is_text)[2][1:]:
        if area > 100:
            grow = height * 3 // 4  # the detector marks only the core of a line
            crop = photo[0, :, max(top - grow, 0) : top + height + grow, max(left - grow, 0) : left + width + grow]
            wide = min(48 * crop.shape[2] // crop.shape[1], 320)
            line = np.pad([[cv2.resize(one, (wide, 48)) for one in crop]], [(0, 0)] * 3 + [(0, 320 - wide)])
            lines.append("".join(ALPHABET[one] for one, _ in groupby(recogniser(line)[0].argmax(1))))
    return "\n".join(lines)
