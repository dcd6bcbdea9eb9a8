version: 1
models:
  detr:
    checkpoint: model.safetensors
    build: model.py:detr
    calibration: photos
    inputs:
      pixel_values:
        shape: [1, 3, 320, 320]
        preprocess: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    outputs:
      logits: {kind: tensor}
      pred_boxes: {kind: detections, names: config.json}
      last_hidden_state: {kind: tensor}
      encoder_last_hidden_state: {kind: tensor}
targets:
  detr-ncnn: {model: detr, backend: ncnn, precision: fp16}
  detr-mnn: {model: detr, backend: mnn, precision: fp16}
  detr-rk3588: {model: detr, backend: rknn, precision: fp16, platform: rk3588}
