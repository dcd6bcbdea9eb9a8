"""PP-OCR's two ONNX files, and photos with a few signs on each."""

from pathlib import Path

import onnx
from ocr_inputs import copy_model, seeded, text_line
from PIL import Image
from stand_in import photos

Path("ppocr").mkdir(exist_ok=True)
for part in "det", "rec":
    copy_model(f"ch_PP-OCRv4_{part}_infer.onnx", f"ppocr/{part}.onnx")
alphabet = next(one.value for one in onnx.load("ppocr/rec.onnx").metadata_props if one.key == "character")
Path("alphabet.txt").write_text(alphabet.strip("\n"), encoding="utf-8")
photos(320, 320)
rows = ["file,text"]
for file in sorted(Path("photos").glob("*.jpg")):
    photo, lines = Image.open(file).resize((320, 320)), [text_line(seeded.randint(24, 36), 1) for _ in range(3)]
    for top, line in zip((10, 110, 210), lines, strict=True):
        photo.paste(line, (seeded.randint(0, 320 - line.width), top + seeded.randint(0, 40)))
    photo.save(file, quality=90)
    rows.append(f"{file.name},{' '.join(line.info['text'] for line in lines)}")
Path("signs.csv").write_text("\n".join(rows), encoding="utf-8")
