"""Every graph pass, in the order in which they are applied. Each is a module with a `GraphPass` named `PASS`.

`plan` checks `skip_repairs` against these names, so a module is imported only when its pass is asked for.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from paritygate.pipeline.passes.base import GraphPass

LONGEST = 4096
# No contract can state this, since it is about lengths inside the graph. So only what was probed is then accepted.
SHORT = f"A dynamic length is at most {LONGEST:,}, or 2,048 where the device computes in fp16."
LOWERINGS = (
    "sequences",
    "branches",
    "function_bodies",
    "recurrences",
    "einsum",
    "fourier",
    "convolutions",
    "pooling",
    "resampling",
    "normalizations",
    "scatters",
    "reductions",
    "top_k",
    "gathers",
    "rearranging",
    "formulas",
    "whole_numbers",
)
# Every backend takes these. One that needs either of the other two lists it among its faults.
COMMON_LOWERINGS = tuple(name for name in LOWERINGS if name not in ("top_k", "whole_numbers"))
REPAIRS = (
    "nan_guard",
    "sequence_lengths",
    *LOWERINGS,
    "opset_19",
    "dynamic_lengths",
    "computed_lookups",
    "float_masks",
    "fp16_masks",
    "cumulative_sum",
    "arg_max",
    "slice_assignment",
    "strided_slice",
    "dynamic_slices",
    "slice_from_the_end",
    "listed_indices",
    "last_state",
    "wide_layer_norm",
    "many_axes",
    "flat_batch_norm",
    "group_norm",
    "exact_gelu",
    "mish",
    "round_to_even",
    "dot_product",
    "less_than",
    "bicubic_resize",
    "line_resize",
    "l2_norm",
    "small_tables",
    "integer_power",
    "ceil_mode_pooling",
    "padded_max_pool",
    "modulo",
    "fp16_averages",
    "fp16_exponentials",
    "fp16_scales",
    "single_axis_reduction",
    "twin_outputs",
    "constant_outputs",
    "channels_last_input",
)
FOR_FP16 = ("fp16_averages", "fp16_exponentials", "fp16_scales")  # made only once fp16 has broken the model
CUT_DECODING = "cut_decoding"  # in int8, for a backend that lists it among its own repairs


def all_passes() -> "dict[str, GraphPass]":
    folders = {name: "lowerings" if name in LOWERINGS else "repairs" for name in REPAIRS}
    return {name: import_module(f"{__package__}.{folder}.{name}").PASS for name, folder in folders.items()}
