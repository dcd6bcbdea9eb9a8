"""The settings of one part, as those of an ordinary model with ordinary targets."""

from typing import get_args

from paritygate.schemas.limits import Gates, Limits
from paritygate.schemas.params import Model, Params, Part, PartTarget, Precision, Target

_OF_THE_FILE = ("checkpoint", "build", "build_args", "weights_key")


def part_name(owner: str, part: str) -> str:
    """Of a model's or a target's part. It is the way to the part's settings, so a message can name a key by it."""
    return f"{owner}.parts.{part}"


def part_params(params: Params, name: str, part: str) -> Params:
    """One model with its targets. It has no `inputs`, since those are recorded."""
    model = params.models[name]
    settings, key = model.parts[part] or Part(), part_name(name, part)
    own = {one: getattr(settings, one) for one in _OF_THE_FILE} | {"prepare": None} if settings.checkpoint else {}
    own |= {"outputs": settings.outputs, "export": settings.export or model.export}
    own |= {"gates": settings.gates or _for_a_part(model.gates), "parts": {}, "join": None, "inputs": {}, "sizes": []}
    own |= {"ship": []}
    targets = {
        part_name(target, part): part_target(one, part).model_copy(update={"model": key})
        for target, one in params.targets.items()
        if one.model == name
    }
    changes = {"models": {key: model.model_copy(update=own)}, "targets": targets, "gates": _for_a_part(params.gates)}
    return params.model_copy(update=changes)


def part_target(target: Target, part: str) -> Target:
    """The target with that part's own settings. What belongs to another precision is not handed down."""
    own = {key: value for key, value in target.parts.get(part, PartTarget()) if value is not None}
    handed_down: dict[str, object] = {"gate": _general(target.gate), "parts": {}}
    if own.get("precision", target.precision) != target.precision:
        handed_down |= dict.fromkeys(["gate", "quantize", "arithmetic"])
    return target.model_copy(update=handed_down | own)


def as_its_coarsest_part(target: Target, model: Model) -> Target:
    """The whole is held to the limits of the part with the least precision."""
    if not (parts := [part_target(target, part) for part in model.parts]):
        return target
    coarsest = max(parts, key=lambda one: (get_args(Precision).index(one.precision), one.arithmetic != "fp32"))
    return target.model_copy(update={"precision": coarsest.precision, "arithmetic": coarsest.arithmetic})


def _for_a_part(gates: Gates | None) -> Gates | None:
    return gates and Gates(**{key: _general(limits) for key, limits in gates})


def _general(limits: Limits | None) -> Limits | None:
    """Limits on the metric and on single outputs are the whole's."""
    return limits and limits.model_copy(update={"outputs": {}, "min_metric": None, "max_metric_drop": None})
