"""The graph passes that this backend needs, each with the fault that it gets around."""

SEEN_IN = "MNN 3.6"
FAULTS = {
    "bicubic_resize": "Its bicubic resize is wrong.",
    "dot_product": "It writes past its memory in such a `MatMul`, and may crash much later.",
    "exact_gelu": "It approximates `Gelu`, though the converter's flag against that is always set too.",
    "fp16_averages": "In fp16 its pooling loses what it adds late.",
    "fp16_exponentials": "Their exponentials overflow in fp16.",
    "fp16_masks": "Such a mask is infinity in fp16.",
    "fp16_scales": "It has no fp32 for single layers.",
    "l2_norm": "It ignores an axis that is an input, as from opset 18 on.",
    "less_than": "`a < b` is wrong where both are negative.",
    "line_resize": "It gives zeros.",
    "mish": "It does not read the operator.",
    "modulo": "`fmod` gets the divisor's sign.",
    "nan_guard": "It has no `IsNaN`.",
    "round_to_even": "It rounds 2.5 to 3, and PyTorch to 2.",
    "sequence_lengths": "Its recurrent layers do not heed the lengths.",
    "slice_from_the_end": "It wraps around where the axis is shorter.",
}
