"""Each module has `test(case)`, which yields a Finding for what its experiment confirms, and nothing otherwise.

The rounds go from cheap and specific to dear and general. They end with the first that explains every wrong output.
"""

# These go one at a time, and need no search through the layers.
BEFORE_THE_MODEL = ["app_constants", "repair", "fp16_range", "packed_lengths", "traced_branch"]
ROUNDS = [
    ["inner_softmax"],  # over the wrong axis, a masked softmax gives NaN
    ["wrong_mask"],  # a mask of -inf that is misplaced is no overflow
    ["non_finite"],
    ["output_order", "output_layout", "softmax_axis", "activation", "output_scale", "stale_output", "shared_scale"],
    ["weight_underflow"],
    ["lost_precision"],  # before the inputs: a model that has collapsed can resemble one that is fed wrongly
    ["input_hw_swapped", "input_layout", "channel_order", "input_order"],
    ["normalization"],
    ["input_scale"],
    ["ignores_input"],
    ["inner_activation"],
    ["train_mode"],
    ["accumulated_rounding"],
    ["wrong_operator"],
    ["selected_rows"],  # last: a wrong layer or lost precision also makes rows come and go
]
