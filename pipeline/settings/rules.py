"""The rules of the settings that span several keys, which a schema cannot state."""

import math
from collections.abc import Collection, Iterable, Iterator

from pydantic import ValidationError

from paritygate.pipeline._support.errors import choose_from
from paritygate.pipeline._support.validation import explain
from paritygate.pipeline.backends import BACKENDS, backend_named
from paritygate.pipeline.data.ports import channels_of, per_channel, sized
from paritygate.pipeline.passes.registry import REPAIRS
from paritygate.pipeline.places.registry import PLACES, kind_of
from paritygate.pipeline.runtime.shipping import PACKAGE
from paritygate.pipeline.settings.parts import part_target
from paritygate.schemas.generation import JOIN_ARGS
from paritygate.schemas.limits import Gates, Limits
from paritygate.schemas.params import Input, Model, Output, Params, Preprocess, Size, Target

MAX_INPUT_VALUES = 2**28
_RELEASE_ENTRIES = {"onnx", "manifest.json", "sha256sums", "readme.md"}


def broken_rules(params: Params, reserved_names: Collection[str] = ()) -> list[str]:
    """Each problem as `key: what is wrong. The fix.` No model may have one of `reserved_names`."""
    problems = [*_names("models", params.models, reserved_names), *_names("targets", params.targets, _RELEASE_ENTRIES)]
    for name, model in params.models.items():
        problems += [f"models.{name}.{problem}" for problem in _model(model)]
    for name, target in params.targets.items():
        problems += [f"targets.{name}.{problem}" for problem in _target(target, params)]
    if all(model.outputs for model in params.models.values()):
        problems += _gates(params.gates, [name for model in params.models.values() for name in model.outputs])
    return list(dict.fromkeys(problems))


def _names(section: str, names: Iterable[str], reserved: Collection[str]) -> Iterator[str]:
    seen: dict[str, str] = {}
    for name in names:
        if name.lower() in reserved:
            yield f"{section}.{name}: paritygate uses this name for a file of its own. Rename it."
        if seen.setdefault(name.lower(), name) != name:
            yield f"{section}.{name}: differs from `{seen[name.lower()]}` only in case. Rename one of them."


def _dynamic(model: Model) -> set[str]:
    return {length for one in model.inputs.values() for length in one.shape if isinstance(length, str)}


def _model(model: Model) -> Iterator[str]:
    for name, settings in model.inputs.items():
        yield from (f"inputs.{name}.{problem}" for problem in _input(settings))
    for name in model.outputs.keys() & model.inputs.keys():
        yield f"outputs.{name}: an input has this name too. Rename one of them."
    for name, output in model.outputs.items():
        if output and output.labels and output.kind == "tensor" and not output.metric:
            yield f"outputs.{name}.labels: a plain tensor has no metric. Give the output a `kind`, or a `metric`."
        if output and output.columns and (not output.labels or output.kind in ("detections", "mask")):
            yield f"outputs.{name}.columns: names the columns of a table of `labels`, and there is none. Remove it."
        if output:
            yield from (f"outputs.{name}.{problem}" for problem in _row_endings(output, model.outputs.keys() - {name}))
    dynamic = _dynamic(model)
    example = "{" + ", ".join(f"{name}: 224" for name in sorted(dynamic)) + "}"
    has_images = any(
        isinstance(one.preprocess, Preprocess) and dynamic.intersection(one.shape) for one in model.inputs.values()
    )
    yield from _state(model)
    yield from _parts(model)
    if dynamic and not model.sizes and (has_images or model.state):
        yield f"sizes: the shapes have dynamic dimensions, so list the sizes to gate, as in sizes: [{example}]."
    for position, size in enumerate(model.sizes or [{}]):
        if size.keys() != dynamic:
            if model.sizes:
                yield f"sizes.{position}: must give exactly the dimensions named in the shapes, as in {example}."
        elif size in model.sizes[:position]:
            yield f"sizes.{position}: is listed twice. Remove one."
        elif any(math.prod(sized(one.shape, size)) > MAX_INPUT_VALUES for one in model.inputs.values()):
            yield f"inputs: a shape holds more than the limit of {MAX_INPUT_VALUES:,} values. Make it smaller."
    if model.outputs:
        yield from _gates(model.gates, list(model.outputs))


def _row_endings(output: Output, others: Collection[str]) -> Iterator[str]:
    for key in ("keypoints", "masks") if output.kind != "detections" else ():
        if getattr(output, key):
            yield f"{key}: applies only to detections. Set kind: detections, or remove it."
    if output.keypoints and output.keypoints[1] not in (2, 3):
        yield "keypoints: give their number, then 2 for x and y, or 3 with a score too, as in keypoints: [17, 3]."
    if output.keypoints and output.masks:
        yield "masks: a row ends with keypoints or with a mask's coefficients, not both. Remove one of the two."
    if output.masks and output.masks not in others:
        fix = choose_from(output.masks, sorted(others)) if others else "List the prototypes under `outputs` too."
        yield f"masks: there is no other output `{output.masks}`. {fix}"


def _state(model: Model) -> Iterator[str]:
    for name, output in model.state.items():
        if name not in model.inputs:
            way = "Write the input first, as in" if output in model.inputs else choose_from(name, model.inputs)
            yield f"state.{name}: there is no such input. {way}{f' {{{output}: {name}}}.' * (output in model.inputs)}"
        elif model.inputs[name].preprocess or model.inputs[name].sample_rate:
            yield f"state.{name}: a state is fed back as it is. Remove the input's `preprocess` or `sample_rate`."
        elif model.outputs and output not in model.outputs:
            yield f"state.{name}: there is no output `{output}`. {choose_from(output, model.outputs)}"
    if model.state and model.inputs.keys() <= model.state.keys():
        yield "state: every input is a state, so no stream has a length. Run such a loop in a `join` function."


def _parts(model: Model) -> Iterator[str]:
    if model.parts and not model.join:
        yield "join: a model in parts needs the function that calls them, as in join: model.py:transcribe."
    if model.join and not model.parts:
        yield "parts: name the networks that `join` calls, as in parts: {encoder: {}, decoder: {}}."
    if model.ship and not model.join:
        yield "ship: lists the files that a `join` function reads, and this model has none. Remove it."
    if model.join_args and not model.join:
        yield "join_args: are for a `join` function, and this model has none. Remove them."
    for key in model.join_args.keys() & {*model.inputs, *model.parts}:
        yield f"join_args.{key}: an input or a part has this name too. Rename one of them."
    if schema := JOIN_ARGS.get(model.join or ""):
        try:
            schema.model_validate(model.join_args)
        except ValidationError as error:
            yield from (f"join_args.{problem}" for problem in explain(error, schema))
    for key in ("state", "noise_inputs") if model.parts else ():
        if getattr(model, key):
            yield f"{key}: with `parts`, the `join` function passes on any state and seeded noise. Remove it."
    yield from _names("parts", model.parts, ["join", PACKAGE])
    for name, part in model.parts.items():
        if name in model.inputs:
            yield f"parts.{name}: an input has this name too. Rename one of them."
        if part and not part.checkpoint and (part.build or part.weights_key):
            yield f"parts.{name}: `build` and `weights_key` are for a part with a `checkpoint` of its own. Add that."
        for key, output in part.outputs.items() if part else ():
            if output and (output.labels or output.metric or output.names):
                yield f"parts.{name}.outputs.{key}: labels, names and metrics belong to the model's own `outputs`."


def _target_of_parts(target: Target, model: Model) -> Iterator[str]:
    for name in target.parts.keys() - model.parts.keys():
        fix = choose_from(name, model.parts) if model.parts else "Remove it."
        yield f"parts.{name}: the model has no such part. {fix}"
    fixes = {
        "size": "Pad in the `join` function",
        "app": "Prepare a part's inputs in the `join` function",
        "cut": "Put it under `parts`",
    }
    for key, fix in fixes.items() if model.parts else ():
        if getattr(target, key):
            yield f"{key}: does not apply to a whole model in parts. {fix}."
    grows = model.join in JOIN_ARGS and not model.join_args.get("fixed_cache")
    if grows and not backend_named(target.backend).has_dynamic_attention:
        yield (
            f"backend: {target.backend} needs a cache of one size. Under models.{target.model}.join_args, set "
            "`fixed_cache: true`, and as small a `context` as your texts allow."
        )
    if target.quantize and target.quantize.keep_float and model.parts:
        yield "quantize.keep_float: its nodes are one part's. Put it under `parts`."
    for name in model.parts:
        problems = _built(part_target(target, name), [])
        yield from (f"parts.{name}.{one}" if name in target.parts else one for one in problems)


def _built(target: Target, sizes: list[Size]) -> Iterator[str]:
    yield from backend_named(target.backend).check(target, sizes)
    known = [*REPAIRS, *(own for name in BACKENDS for own in backend_named(name).own_repairs)]
    for name in target.skip_repairs:
        if "".join(name.partition(":")[:2]) not in known:
            yield f"skip_repairs: there is no repair `{name}`. {choose_from(name, known)}"


def _input(settings: Input) -> Iterator[str]:
    recipe = settings.preprocess
    if settings.sample_rate and isinstance(recipe, Preprocess):
        yield "sample_rate: a recipe is for images. Remove one of the two, or use preprocess: path.py:function."
    if len(settings.shape) != 4 and (settings.layout or isinstance(recipe, Preprocess)):
        yield "shape: an image has four axes, as in [1, 3, 224, 224]. Or use preprocess: path.py:function."
    elif isinstance(recipe, Preprocess):
        channels = channels_of(settings)
        if channels not in (1, 3):
            yield f"shape: an image has 1 or 3 channels, but this layout gives {channels}. Correct `shape` or `layout`."
            return
        if recipe.color == "gray" and channels == 3:
            yield "preprocess.color: gray needs one channel in `shape`. Use rgb or bgr."
        yield from _lengths("preprocess", {"mean": recipe.mean, "std": recipe.std}, int(channels))
        if settings.dtype != "float32" and (recipe.divide, recipe.mean, recipe.std) != (1, 0, 1):
            yield f"preprocess: a {settings.dtype} input takes plain pixels. Set divide: 1, with no mean or std."


def _lengths(key: str, constants: dict[str, list[float] | float], channels: int) -> Iterator[str]:
    for name, values in constants.items():
        if len(per_channel(values, channels)) != channels:
            yield f"{key}.{name}: give one value, or one for each of the {channels} channels."


def _gates(gates: Gates | None, outputs: list[str]) -> Iterator[str]:
    for key, limits in gates or ():
        yield from _limits(f"gates.{key}", limits, outputs)
    if gates and (own := gates.float_build):
        for name in (name for name in ("min_metric", "max_metric_drop") if getattr(own, name) is not None):
            yield f"gates.float_build.{name}: that build runs on a few samples only. Set it for the target's precision."


def _limits(key: str, limits: Limits | None, outputs: list[str]) -> Iterator[str]:
    for name in limits.outputs if limits else ():
        if name not in outputs:
            yield f"{key}.outputs.{name}: there is no such output. {choose_from(name, outputs)}"


def _target(target: Target, params: Params) -> Iterator[str]:
    model = params.models.get(target.model)
    if model is None:
        yield f"model: there is no model `{target.model}`. {choose_from(target.model, params.models)}"
    if target.backend not in BACKENDS:
        yield f"backend: there is no backend `{target.backend}`. {choose_from(target.backend, BACKENDS)}"
    if model is None or target.backend not in BACKENDS:
        return
    yield from _target_of_parts(target, model)
    if not model.parts:
        example = dict.fromkeys(sorted(dynamic := _dynamic(model)), 128)
        yield from _built(target, model.sizes or [example] * (2 if dynamic else 0))
        if target.size is not None and (target.size.keys() != dynamic or not dynamic):
            fix = f"Give each, as in size: {example}." if dynamic else "It has none, so remove `size`."
            yield f"size: fixes the dimensions that are named in the shapes of models.{target.model}. {fix}"
    for name, app in target.app.items():
        settings = model.inputs.get(name)
        if settings is None or not isinstance(settings.preprocess, Preprocess):
            yield f"app.{name}: must name an input that has a `preprocess` recipe."
        elif len(settings.shape) == 4 and isinstance(channels := channels_of(settings), int):
            yield from _lengths(f"app.{name}", {"mean": app.mean, "norm": app.norm}, channels)
    if not any(PLACES[kind].is_timed for kind in map(kind_of, target.devices) if kind in PLACES):
        for name in ("max_latency_ms", "max_memory_mb"):
            if target.gate and getattr(target.gate, name) is not None:
                yield f"gate.{name}: only a real device can show that. Add ssh:HOST or adb to the target's devices."
    if model.outputs:
        yield from _limits("gate", target.gate, list(model.outputs))
