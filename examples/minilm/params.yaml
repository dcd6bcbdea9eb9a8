# Three integer inputs, from one stacked .npz with a key for each.
version: 1
models:
  minilm:
    checkpoint: minilm.pt
    build: model.py:SentenceEncoder
    code: [config]
    calibration: sentences.npz
    inputs:
      input_ids: {shape: [1, 32], dtype: int64}
      attention_mask: {shape: [1, 32], dtype: int64}
      token_type_ids: {shape: [1, 32], dtype: int64}
    outputs:
      embedding: {kind: embedding}
targets:
  minilm-ncnn: {model: minilm, backend: ncnn, precision: fp16}
  minilm-mnn: {model: minilm, backend: mnn, precision: fp16}
  minilm-rk3588: {model: minilm, backend: rknn, precision: fp16, platform: rk3588}
