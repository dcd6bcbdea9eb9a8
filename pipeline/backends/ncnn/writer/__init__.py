"""Writing a lowered ONNX graph as ncnn's layers, without pnnx. The graph has fixed sizes, and computes in float."""
