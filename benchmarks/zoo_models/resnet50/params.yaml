version: 1
models:
  resnet50:
    checkpoint: model.safetensors
    build: timm:create_model
    build_args: {model_name: resnet50}
    calibration: photos
    inputs:
      image:
        shape: [1, 3, 224, 224]
        preprocess: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    outputs:
      logits: {kind: classes}
targets:
  resnet50-ncnn: {model: resnet50, backend: ncnn, precision: fp16}
  resnet50-mnn: {model: resnet50, backend: mnn, precision: fp16}
  resnet50-rk3588: {model: resnet50, backend: rknn, precision: fp16, platform: rk3588}
