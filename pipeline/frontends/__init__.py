"""From a checkpoint to a PyTorch module, and from that to ONNX."""
