"""The graph passes that this backend needs, each with the fault that it gets around."""

SEEN_IN = "rknn-toolkit2 2.5"
FAULTS = {
    "bicubic_resize": "It crashes on a bicubic resize.",
    "ceil_mode_pooling": "It divides by the wrong count at the border.",
    "channels_last_input": "An NHWC input would become NWCH on the device.",
    "constant_outputs": "A constant output is lost.",
    "fp16_exponentials": "Their exponentials overflow in fp16.",
    "fp16_masks": "Such a mask is infinity in fp16.",
    "fp16_scales": "It has no fp32 for single layers.",
    "last_state": "The last state is wrong.",
    "nan_guard": "It has no `IsNaN`.",
    "opset_19": "It reads no later opset.",
    "padded_max_pool": "Zeros that are padded on in front of a max pool count as minus infinity.",
    "sequence_lengths": "Its recurrent layers do not heed the lengths.",
    "twin_outputs": "One of the two is lost.",
    "whole_numbers": "It needs them as floats.",
    "wide_layer_norm": "It fails on several axes.",
}
