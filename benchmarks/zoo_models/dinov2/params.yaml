version: 1
models:
  dinov2:
    checkpoint: model.safetensors
    build: model.py:dinov2
    calibration: photos
    inputs:
      pixel_values:
        shape: [1, 3, 224, 224]
        preprocess: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    outputs:
      last_hidden_state: {kind: tensor}
      pooler_output: {kind: embedding}
targets:
  dinov2-ncnn: {model: dinov2, backend: ncnn, precision: fp16}
  dinov2-mnn: {model: dinov2, backend: mnn, precision: fp16}
  dinov2-rk3588: {model: dinov2, backend: rknn, precision: fp16, platform: rk3588}
