"""Running a PyTorch module, and exporting it to ONNX."""
