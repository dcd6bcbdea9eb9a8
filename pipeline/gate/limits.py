"""The default limits, and how a user's limits merge over them."""

from paritygate.pipeline._support.errors import UserError, choose_from
from paritygate.schemas.limits import Limits, OutputLimits

_WEIGHTS_ONLY = "int8-weights", "int4-weights"
# Each default lies in the gap between measured correct builds and measured faults.
# Correct fp32 builds reach an error of 2.5e-4, and an approximated GELU gives 1.2e-3. The worst sample and slice are
# extremes, and get more. MNN's own error has a pattern, of up to 5e-4.
_STRICT = {
    "min_cosine": 0.9999,
    "max_error": 0.0005,
    "max_sample_error": 0.002,
    "max_slice_error": 0.003,
    "max_variation_error": 0.5,
    "max_systematic_error": 0.001,
    "min_agreement": 1.0,
    "min_sample_agreement": 1.0,
    "tie_margin": 0.002,
}
_DEFAULTS = {
    "export": _STRICT,
    "simplify": _STRICT,
    "fp32": _STRICT,
    # Ten times fp32's, since a difference that small is lost in fp16 anyway.
    "float_build": _STRICT
    | {"max_error": 0.005, "max_sample_error": 0.02, "max_slice_error": 0.03, "max_systematic_error": 0.01},
    # Correct builds reach an error of 0.03, and 0.061 on a sample of PP-OCR's recogniser. One channel of a convolution
    # that is 25% too large gives 0.028, and 0.083 on its worst sample. A correct flat output varies by up to 0.25.
    "fp16": {
        "min_cosine": 0.998,
        "max_error": 0.04,
        "max_sample_error": 0.07,
        "max_slice_error": 0.15,
        "max_variation_error": 0.5,
        "max_systematic_error": 0.01,
        "min_agreement": 0.97,
        "min_sample_agreement": 0.9,
        "tie_margin": 0.02,
    },
    "fp16_arithmetic": {
        "min_cosine": 0.98,
        "max_error": 0.15,
        "max_sample_error": 0.3,
        "max_slice_error": 0.7,
        "max_variation_error": 0.5,
        "max_systematic_error": 0.05,
        "min_agreement": 0.9,
        "min_sample_agreement": 0.8,
        "tie_margin": 0.05,
    },
    # Builds that keep 90% of their decisions have errors up to 0.4, and up to 3.5 times their own on one sample; faults
    # start at 0.55. Their slices stay under 0.75, where scores that a shared scale has killed give 1.26.
    "int8": {
        "min_cosine": 0.8,
        "max_error": 0.45,
        "max_sample_error": 1.6,
        "max_outlier_error": 0.7,
        "max_slice_error": 0.9,
        "max_variation_error": 0.6,
        "max_systematic_error": 0.1,
        "min_agreement": 0.9,
        "min_sample_agreement": 0.7,
        "tie_margin": 0.05,
    },
}


def gate_key(precision: str) -> str:
    """The key under `gates` that holds a precision's limits. Weights-only builds are held to int8's."""
    if precision not in (known := [*_DEFAULTS, *_WEIGHTS_ONLY]):
        raise UserError(f"precision: there is no {precision!r}. {choose_from(str(precision), known)}")
    return "int8" if precision in _WEIGHTS_ONLY else precision


def merged_limits(key: str, *levels: Limits | None) -> Limits:
    """The defaults of a gate or a precision, with the user's limits over them."""
    return stated_limits(Limits.model_validate(_DEFAULTS[gate_key(key)]), *levels)


def stated_limits(*levels: Limits | None) -> Limits:
    """Later levels win field by field, so a target's general limit also replaces a model's limit for one output."""
    general: dict[str, float] = {}
    outputs: dict[str, dict[str, float]] = {}
    for level in filter(None, levels):
        stated = level.model_dump(exclude_none=True, exclude={"outputs"})
        general |= stated
        outputs = {name: {k: v for k, v in own.items() if k not in stated} for name, own in outputs.items()}
        for name, limits in level.outputs.items():
            outputs[name] = outputs.get(name, {}) | limits.model_dump(exclude_none=True)
    return Limits.model_validate(general | {"outputs": outputs})


def limits_of(limits: Limits, output: str) -> dict[str, float]:
    """The limits that hold for one output, by name."""
    own = limits.outputs.get(output, OutputLimits()).model_dump(exclude_none=True)
    return limits.model_dump(include=set(OutputLimits.model_fields), exclude_none=True) | own


def loosest(*levels: Limits) -> Limits:
    """For each output and limit, the one that allows most."""

    def of(output: str) -> dict[str, float]:
        held = [limits_of(level, output) for level in levels]
        names = [name for name in OutputLimits.model_fields if any(name in one for one in held)]
        return {name: (min if name[:3] == "min" else max)(one[name] for one in held if name in one) for name in names}

    outputs = {name: of(name) for level in levels for name in level.outputs}
    return Limits.model_validate({**of(""), "outputs": outputs})


def end_to_end_limits(limits: Limits, stated: Limits | None = None) -> Limits:
    """For a stream or for joined parts. float32's rounding adds up there too, so it is allowed a float build's."""
    return stated_limits(loosest(limits, merged_limits("float_build")), stated)
