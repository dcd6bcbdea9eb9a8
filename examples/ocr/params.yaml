# A detector and a recogniser, each an ONNX file. The whole is gated on the text that it reads.
version: 1
models:
  ocr:
    checkpoint: ppocr
    calibration: photos
    inputs:
      photo: {shape: [1, 3, 320, 320], preprocess: {color: bgr, mean: 0.5, std: 0.5}}
    parts:
      detector: {checkpoint: ppocr/det.onnx, outputs: {is_text: {kind: mask, threshold: 0.3}}}
      recogniser: {checkpoint: ppocr/rec.onnx, outputs: {characters: {kind: sequence, blank: 0}}}
    join: join.py:read
    ship: [alphabet.txt]
    outputs:
      text: {kind: sequence, labels: signs.csv}
targets:
  ocr-ncnn: {model: ocr, backend: ncnn, precision: fp16}
  ocr-mnn: {model: ocr, backend: mnn, precision: fp16}
  ocr-rk3588: {model: ocr, backend: rknn, precision: fp16, platform: rk3588}
