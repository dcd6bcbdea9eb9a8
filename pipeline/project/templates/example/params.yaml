# yaml-language-server: $schema=.paritygate/params.schema.json
version: 1
models:
  resnet18:
    checkpoint: examples/resnet18.pt
    build: timm:create_model  # module:callable or path.py:callable
    build_args: {model_name: resnet18}
    calibration: examples/photos
    inputs:
      image:
        shape: [1, 3, 224, 224]
        preprocess:  # (pixel / divide - mean) / std
          color: rgb
          resize: stretch
          divide: 255
          mean: [0.485, 0.456, 0.406]
          std: [0.229, 0.224, 0.225]
    outputs:
      logits: {kind: classes, names: examples/photos/classes.txt}  # with `labels`, top-1 is against those
targets:
  resnet18-ncnn: {model: resnet18, backend: ncnn, precision: fp16}
  resnet18-mnn: {model: resnet18, backend: mnn, precision: fp16}
  resnet18-rk3588: {model: resnet18, backend: rknn, precision: fp16, platform: rk3588}
gates:
  fp16: {min_cosine: 0.999}
