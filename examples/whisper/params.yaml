# An encoder, and a decoder whose key-value cache has a fixed length. The whole is gated on its transcript.
version: 1
models:
  whisper:
    checkpoint: whisper-tiny
    calibration: speech
    inputs:
      input_features: {shape: [1, 80, 3000]}
    parts:
      encoder: {forward: parts.py:encoder}
      decoder: {forward: parts.py:decoder, outputs: {logits: {kind: classes}, present: {}}}
    join: join.py:transcribe
    outputs:
      text: {kind: sequence, labels: speech.csv}
targets:
  whisper-ncnn: {model: whisper, backend: ncnn, precision: fp16}
  whisper-mnn: {model: whisper, backend: mnn, precision: fp16}
  whisper-rk3588: {model: whisper, backend: rknn, precision: fp16, platform: rk3588}
