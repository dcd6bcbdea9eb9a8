version: 1
models:
  detector:
    checkpoint: detector.pt
    build: model.py:Detector
    calibration: photos
    inputs:
      image:
        shape: [1, 3, 224, 224]
        preprocess: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    outputs:
      detections: {kind: detections}
targets: {}
