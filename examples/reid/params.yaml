# Person re-identification. The release's model.h holds the constants that ncnn needs for 0-255 pixels.
version: 1
models:
  reid:
    checkpoint: osnet.pth
    build: model.py:osnet
    calibration: photos
    inputs:
      image:
        shape: [1, 3, 256, 128]
        preprocess: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    outputs:
      embedding: {kind: embedding}
targets:
  reid-ncnn: {model: reid, backend: ncnn, precision: fp16}
  reid-mnn: {model: reid, backend: mnn, precision: fp16}
  reid-rk3588: {model: reid, backend: rknn, precision: fp16, platform: rk3588}
