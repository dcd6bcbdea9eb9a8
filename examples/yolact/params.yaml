# Four outputs, each gated. The second model has a deformable convolution, which only ncnn has.
version: 1
models:
  yolact: &yolact
    checkpoint: yolact.pth
    build: model.py:Yolact
    calibration: photos
    inputs:
      image:
        shape: [1, 3, 256, 256]
        preprocess: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    outputs:
      boxes: {kind: tensor}
      scores: {kind: classes}
      coefficients: {kind: tensor}
      prototypes: {kind: tensor}
  yolact-dcn:
    <<: *yolact
    checkpoint: yolact_dcn.pth
    build_args: {deformable: true}
targets:
  yolact-ncnn: {model: yolact, backend: ncnn, precision: fp16}
  yolact-mnn: {model: yolact, backend: mnn, precision: fp16}
  yolact-rk3588: {model: yolact, backend: rknn, precision: fp16, platform: rk3588}
  yolact-dcn-ncnn: {model: yolact-dcn, backend: ncnn, precision: fp16}
