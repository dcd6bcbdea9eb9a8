from pathlib import Path

import onnx
from ocr_inputs import copy_model, text_line

copy_model("ch_PP-OCRv4_rec_infer.onnx")
alphabet = next(one.value for one in onnx.load("model.onnx").metadata_props if one.key == "character")
Path("alphabet.txt").write_text(alphabet, encoding="utf-8")
Path("lines").mkdir(exist_ok=True)
rows = ["file,text"]
for number in range(32):
    (line := text_line(32)).save(f"lines/{number}.png")
    rows.append(f"{number}.png,{line.info['text']}")
Path("lines.csv").write_text("\n".join(rows), encoding="utf-8")
