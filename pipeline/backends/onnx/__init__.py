"""ONNX Runtime. It is no target: it runs the graphs between PyTorch and the converters."""
