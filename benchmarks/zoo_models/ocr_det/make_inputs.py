"""Half of the photos get a sign; the others have no text."""

from pathlib import Path

from ocr_inputs import copy_model, seeded, text_line
from PIL import Image
from stand_in import photos

copy_model("ch_PP-OCRv4_det_infer.onnx")
photos(320, 320)
for file in sorted(Path("photos").glob("*.jpg"))[::2]:
    photo = Image.open(file).resize((480, 480))
    for top in range(20, 420, 140):
        photo.paste(text_line(seeded.randint(22, 36)), (seeded.randint(0, 180), top + seeded.randint(0, 60)))
    photo.save(file)
