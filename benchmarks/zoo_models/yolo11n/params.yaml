version: 1
models:
  yolo11n:
    checkpoint: best.pt
    trust_pickle: true
    calibration: photos
    inputs:
      image: {shape: [1, 3, 320, 320], preprocess: {resize: letterbox, antialias: false}}
    outputs:
      detections: {kind: detections}
targets:
  yolo11n-ncnn: {model: yolo11n, backend: ncnn, precision: fp16}
  yolo11n-mnn: {model: yolo11n, backend: mnn, precision: fp16}
  yolo11n-rk3588: {model: yolo11n, backend: rknn, precision: fp16, platform: rk3588}
