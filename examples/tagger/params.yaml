# A multi-label tagger with an NHWC input. On RKNN it is released so that a plain NHWC image is the right input.
version: 1
models:
  tagger:
    checkpoint: tagger.safetensors
    build: model.py:Tagger
    calibration: photos
    inputs:
      image:
        shape: [1, 224, 224, 3]
        layout: nhwc
        preprocess: {color: bgr, resize: letterbox, pad_value: 255, mean: 0.5, std: 0.5}
    outputs:
      tags: {kind: labels, threshold: 0.35}
targets:
  tagger-ncnn: {model: tagger, backend: ncnn, precision: fp16}
  tagger-mnn: {model: tagger, backend: mnn, precision: fp16}
  tagger-rk3588: {model: tagger, backend: rknn, precision: fp16, platform: rk3588}
