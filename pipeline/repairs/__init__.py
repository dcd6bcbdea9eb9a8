"""Graph edits that get around a vendor's fault. Each module has `apply(model) -> bool`: whether it changed anything.

A backend lists the ones it needs by name. The result is gated like everything else, so none is trusted.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import onnx_ir as ir

LATE_OPSET, NHWC_INPUT, CONSTANT_OUTPUT = "opset above 19", "NHWC input", "constant output"
# What a graph must have for a repair to apply. One that has none of it is never loaded, which spares a second.
TRIGGERS = {
    "arg_max": {"ArgMax", "ArgMin"},
    "bicubic_resize": {"Resize"},
    "ceil_mode_pooling": {"AveragePool"},
    "channels_last_input": {NHWC_INPUT},
    "computed_lookups": {"Gather"},
    "constant_outputs": {CONSTANT_OUTPUT, "Identity"},
    "cumulative_sum": {"CumSum"},
    "exact_gelu": {"Gelu"},
    "flat_batch_norm": {"BatchNormalization"},
    "float_masks": {"Cast", "Where", "Equal", "Greater", "Less", "GreaterOrEqual", "LessOrEqual"},
    "group_norm": {"InstanceNormalization"},
    "integer_power": {"Pow"},
    "l2_norm": {"ReduceL2"},
    "last_state": {"LSTM", "GRU"},
    "less_than": {"Less"},
    "line_resize": {"Resize"},
    "listed_indices": {"Gather", "Tile"},
    "many_axes": {"Transpose", "Split", "Slice", "Gather"},
    "mish": {"Mish"},
    "modulo": {"Mod"},
    "nan_guard": {"IsNaN"},
    "opset_19": {LATE_OPSET},
    "single_axis_reduction": {"ReduceSum", "ReduceMean"},
    "slice_assignment": {"ScatterND"},
    "small_tables": {"Gather"},
    "strided_slice": {"Slice"},
    "twin_outputs": {"Identity"},
    "wide_layer_norm": {"LayerNormalization"},
}


def repair(model: "ir.Model", names: Sequence[str]) -> list[str]:
    from paritygate.pipeline.graphs import clean

    applied = []
    for name in names:
        if import_module(f"{__name__}.{name}").apply(model):
            applied.append(name)
            clean(model)
    return applied
