"""Edits of ONNX graphs: the repairs that get around a vendor's faults, their proof, and the simplifier."""
