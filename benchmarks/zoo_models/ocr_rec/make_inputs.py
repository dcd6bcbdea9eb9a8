from pathlib import Path

from ocr_inputs import copy_model, text_line

copy_model("ch_PP-OCRv4_rec_infer.onnx")
Path("lines").mkdir(exist_ok=True)
for number in range(32):
    text_line(32).save(f"lines/{number}.png")
