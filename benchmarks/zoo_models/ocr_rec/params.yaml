version: 1
models:
  ocr_rec:
    checkpoint: model.onnx
    calibration: lines
    inputs:
      x:
        shape: [1, 3, 48, 320]
        preprocess: {color: bgr, resize: letterbox, align: top_left, pad_value: 127, mean: 0.5, std: 0.5}
    outputs:
      characters: {kind: sequence, blank: 0, names: alphabet.txt, labels: lines.csv}
targets:
  ocr_rec-ncnn: {model: ocr_rec, backend: ncnn, precision: fp16}
  ocr_rec-mnn: {model: ocr_rec, backend: mnn, precision: fp16}
  ocr_rec-rk3588: {model: ocr_rec, backend: rknn, precision: fp16, platform: rk3588}
