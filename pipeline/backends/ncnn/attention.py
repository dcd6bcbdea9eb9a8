"""Splitting MultiHeadAttention into plain layers. In int8 it would round the scores, with one scale per input."""

from typing import Any

from paritygate.pipeline.backends.ncnn.formats import Layer, Weight


def split_attention(layer: Layer, shapes: dict[str, tuple[int, ...]]) -> list[Layer]:
    """The four projections as Gemm layers, with the attention between them.

    Their blobs are added to `shapes`. Any other layer is returned as it is.
    """
    settings, parts = layer.settings, list[Layer]()
    if layer.type != "MultiHeadAttention" or settings.get("7", "0") != "0" or len(shapes.get(layer.inputs[0], ())) != 2:
        return [layer]
    width, heads, has_mask = int(settings["0"]), int(settings.get("1", 1)), settings.get("5") == "1"

    def add(kind: str, inputs: list[str], own: dict[int, Any], count: int = 1) -> Layer:
        name = f"{layer.name}#{len(parts)}"
        outputs = [f"{name}_{place}" for place in range(count)]
        parts.append(Layer(kind, name, inputs, outputs, {str(key): str(value) for key, value in own.items()}))
        return parts[-1]

    def then(kind: str, own: dict[int, Any], *others: str) -> str:
        return add(kind, [parts[-1].outputs[0], *others], own).outputs[0]

    def project(source: str, place: int) -> None:
        weights, bias = (one.values for one in layer.weights[2 * place : 2 * place + 2])
        sizes = {8: len(bias), 9: len(weights) // len(bias)}
        gemm = add("Gemm", [source], {3: 1, 5: 1, 6: 1, 10: 4} | sizes)
        gemm.weights = [Weight(weights, True), Weight(bias, True)]
        shapes[source], shapes[gemm.outputs[0]] = (1, sizes[9]), (1, sizes[8])

    *distinct, last = layer.inputs[: len(layer.inputs) - has_mask]  # the last serves for all that follow it
    sources = [*distinct, *add("Split", [last], {}, 3 - len(distinct)).outputs]
    by_head = []
    for place, source in enumerate(sources):
        project(source, place)
        if not place:
            then("BinaryOp", {0: 2, 1: 1, 2: f"{float(settings.get('6', (width // heads) ** -0.5)):.9e}"})
        then("Reshape", {0: width // heads, 1: heads, 2: -1})
        by_head.append(then("Permute", {0: 2}))
    masks = layer.inputs[-1:] * has_mask
    if masks and len(shapes[masks[0]]) == 2:
        masks = add("ExpandDims", masks, {-23303: "1,0"}).outputs
    add("MatMul", by_head[:2], {0: 1})
    if masks:
        then("BinaryOp", {0: 0}, *masks)
    then("Softmax", {0: 2, 1: 1})
    then("MatMul", {}, by_head[2])
    then("Permute", {0: 2})
    project(then("Reshape", {0: width, 1: -1}), 3)
    parts[-1].outputs = layer.outputs
    return parts
