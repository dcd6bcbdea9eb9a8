version: 1
models:
  ocr_det:
    checkpoint: model.onnx
    calibration: photos
    inputs:
      x: {shape: [1, 3, 320, 320], preprocess: {color: bgr, mean: 0.5, std: 0.5}}
    outputs:
      text: {kind: mask, threshold: 0.3}
targets:
  ocr_det-ncnn: {model: ocr_det, backend: ncnn, precision: fp16}
  ocr_det-mnn: {model: ocr_det, backend: mnn, precision: fp16}
  ocr_det-rk3588: {model: ocr_det, backend: rknn, precision: fp16, platform: rk3588}
