version: 1
models:
  yolo26n:
    checkpoint: best.pt
    trust_pickle: true
    calibration: photos
    inputs:
      image: {shape: [1, 3, 320, 320], preprocess: {resize: letterbox, antialias: false}}
    outputs:
      detections: {kind: detections}
targets:
  yolo26n-ncnn: {model: yolo26n, backend: ncnn, precision: fp16}
  yolo26n-mnn: {model: yolo26n, backend: mnn, precision: fp16}
  yolo26n-rk3588: {model: yolo26n, backend: rknn, precision: fp16, platform: rk3588}
