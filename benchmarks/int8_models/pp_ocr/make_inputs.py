"""`make_inputs.py ocr_det|ocr_rec`: PP-OCR, with signs on the measuring photos, or lines of Python's own help texts."""

import json
import re
import sys
from pathlib import Path
from pydoc_data.topics import topics

import ocr_inputs
import onnx
from PIL import Image

ocr_inputs.WORDS[:] = sorted(set(re.findall(r"\b[A-Za-z]{3,8}\b", " ".join(topics.values()))))
seeded, reads = ocr_inputs.seeded, sys.argv[1] == "ocr_rec"
ocr_inputs.copy_model(f"ch_PP-OCRv4_{sys.argv[1][4:]}_infer.onnx")
Path("samples").mkdir(exist_ok=True)
recipe = {"color": "bgr", "mean": 0.5, "std": 0.5}
if reads:
    alphabet = next(one.value for one in onnx.load("model.onnx").metadata_props if one.key == "character")
    Path("alphabet.txt").write_text(alphabet, encoding="utf-8")
    for number in range(200):
        ocr_inputs.text_line(seeded.randint(14, 36)).save(f"samples/{number}.png")
    shape, output = [1, 3, 48, 320], {"kind": "sequence", "blank": 0, "names": "alphabet.txt"}
    recipe |= {"resize": "letterbox", "align": "top_left", "pad_value": 127}
else:
    for file in sorted(Path(sys.argv[2]).glob("*.jpg"))[::2]:
        photo = Image.open(file).convert("RGB").resize((480, 480))
        for top in range(20, 420, 140):
            photo.paste(
                ocr_inputs.text_line(seeded.randint(22, 36)), (seeded.randint(0, 180), top + seeded.randint(0, 60))
            )
        photo.save(f"samples/{file.name}")
    shape, output = [1, 3, 320, 320], {"kind": "mask", "threshold": 0.3}
net = {"checkpoint": "model.onnx", "calibration": "samples", "outputs": {"y": output}}
net |= {"inputs": {"x": {"shape": shape, "preprocess": recipe}}}
Path("params.yaml").write_text(json.dumps({"models": {"net": net}, "targets": {}}))
