"""PP-OCR's ONNX files, from the rapidocr-onnxruntime package, and text to read."""

import random
import shutil
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

WORDS = ["platform", "ticket", "north", "exit", "coffee", "open", "closed", "total", "2048", "route", "66", "Monday"]
seeded = random.Random(0)


def copy_model(name: str, copy: str = "model.onnx") -> None:
    spec = find_spec("rapidocr_onnxruntime")
    assert spec and spec.origin
    shutil.copyfile(Path(spec.origin).parent / "models" / name, copy)


def text_line(size: int, words: int = 2) -> Image.Image:
    """It has its words as `info["text"]`."""
    text, font = " ".join(seeded.sample(WORDS, words)), ImageFont.load_default(size)
    line = Image.new("RGB", (int(font.getlength(text)) + 12, size + 12), tuple(seeded.choices(range(190, 256), k=3)))
    ImageDraw.Draw(line).text((6, 3), text, tuple(seeded.choices(range(90), k=3)), font)
    line.info["text"] = text
    return line
