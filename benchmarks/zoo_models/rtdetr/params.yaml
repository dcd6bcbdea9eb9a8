version: 1
models:
  rtdetr:
    checkpoint: best.pt
    trust_pickle: true
    calibration: photos
    inputs:
      image: {shape: [1, 3, 320, 320], preprocess: {resize: letterbox, antialias: false}}
    outputs:
      detections: {kind: detections}
targets:
  rtdetr-ncnn: {model: rtdetr, backend: ncnn, precision: fp16, cut: [/model.28/Flatten_1_output_0]}  # as suggested
  rtdetr-mnn: {model: rtdetr, backend: mnn, precision: fp16}
  rtdetr-rk3588: {model: rtdetr, backend: rknn, precision: fp16, platform: rk3588}
