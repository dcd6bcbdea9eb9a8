"""Groups of ONNX operators, and what a node's name tells. Unlike `graphs`, this module is quick to import."""

import re

ACTIVATIONS = {"Relu", "Clip", "Sigmoid", "Tanh", "LeakyRelu", "HardSwish", "HardSigmoid", "Softmax", "Gelu", "PRelu"}
WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
MOVES = {"Constant", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Cast"}


def module_of(node_name: str | None) -> str | None:
    """The PyTorch module that made a node: `layer1.0.conv1` for `/layer1/layer1.0/conv1/Conv`."""
    if not node_name or not node_name.startswith("/"):
        return None
    path: list[str] = []
    for scope in node_name.split("/")[1:-1]:
        parts = scope.split(".")
        repeated = next((count for count in range(len(parts) - 1, 0, -1) if path[-count:] == parts[:count]), 0)
        path += parts[repeated:]
    return ".".join(path) or None


def before_repairs(node_name: str) -> str:
    """The name of the original node, given that of one that a repair made from it: `/Sqrt` for `/Sqrt_Mul2`."""
    return re.sub(r"(_[A-Z][A-Za-z]*\d+)+$", "", node_name)


def claim_name(wanted: str, taken: set[str]) -> str:
    """`wanted`, with a number after it if it is taken. The result is added to `taken`."""
    name, copies = wanted, 0
    while name in taken:
        copies += 1
        name = f"{wanted}_{copies}"
    taken.add(name)
    return name
