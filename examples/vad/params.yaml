# Each recording is a stream, cut into frames of 512 samples. The gates run them all on the model's own state.
version: 1
models:
  vad:
    checkpoint: vad.pt
    build: model.py:VoiceDetector
    calibration: recordings
    inputs:
      audio: {shape: [1, 512], sample_rate: 16000}
      h: {shape: [1, 1, 32]}
      c: {shape: [1, 1, 32]}
    outputs: {voice: {kind: labels}, next_h: {}, next_c: {}}
    state: {h: next_h, c: next_c}
targets:
  vad-ncnn: {model: vad, backend: ncnn, precision: fp16}
  vad-mnn: {model: vad, backend: mnn, precision: fp16}
  vad-rk3588: {model: vad, backend: rknn, precision: fp16, platform: rk3588}
