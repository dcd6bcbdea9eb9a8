"""What differs between two manifests, apart from their figures, and which of that would break an application."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from paritygate.pipeline.runtime.lengths import describe_contract, has_length
from paritygate.schemas.contract import Contract
from paritygate.schemas.difference import Change
from paritygate.schemas.manifest import Manifest, ReleasedGraph, ReleasedTarget
from paritygate.schemas.ports import Port

_Model = ReleasedGraph | ReleasedTarget
_HASH_SHOWN = 12
_LONGEST = 80
_NOT_ADDRESSED = {"name", "source_layout"}  # the name is the key, and the source's layout is nothing to an application


def changes_between(old: Manifest, new: Manifest) -> Iterator[Change]:
    yield from _differing("inputs", _inputs(old), _inputs(new))
    yield from _differing("settings", {"model": old.model, **old.settings}, {"model": new.model, **new.settings})
    yield from _differing("tools", _tools(old), _tools(new))
    yield from _class_order(old, new)
    yield from _ports("onnx", old.onnx, new.onnx)
    for name in old.targets | new.targets:
        before, after = old.targets.get(name), new.targets.get(name)
        if before and after:
            yield from _target(name, before, after)
        else:
            was, now = (one and f"{one.backend} {one.precision}" for one in (before, after))
            yield Change(topic="interface", key=f"target {name}", old=was, new=now, breaking=not after)
    old_loop, new_loop = ({"the loop": one.settings.get("state", {})} for one in (old, new))
    yield from _differing("interface", old_loop, new_loop, breaking=bool(old_loop["the loop"]))
    for name in old.parts | new.parts:
        yield from _part(name, old.parts.get(name), new.parts.get(name))
    for size in old.settings.get("sizes", []):
        if size not in new.settings.get("sizes", []):
            yield Change(topic="interface", key="a gated size", old=_shown(size), new=None, breaking=True)


def _part(name: str, old: Manifest | None, new: Manifest | None) -> Iterator[Change]:
    if not old or not new:
        yield Change(topic="interface", key="a part", old=old and name, new=new and name, breaking=True)
        return
    yield from _ports(f"onnx.parts.{name}", old.onnx, new.onnx)
    for target in filter(new.targets.__contains__, old.targets):
        yield from _target(target, old.targets[target], new.targets[target])


def _inputs(manifest: Manifest) -> dict[str, str | None]:
    named = {"checkpoint": manifest.checkpoint_sha256, "samples": manifest.calibration_sha256}
    return {
        key: one and one[:_HASH_SHOWN]
        for key, one in (named | {"labels": manifest.labels_sha256} | manifest.sources).items()
    }


def _tools(manifest: Manifest) -> dict[str, str]:
    of_targets = {name: version for one in manifest.targets.values() for name, version in one.tools.items()}
    return (
        of_targets
        | manifest.packages
        | manifest.tools
        | {"exporter": f"{manifest.onnx.exporter}, opset {manifest.onnx.opset}"}
    )


def _target(name: str, old: ReleasedTarget, new: ReleasedTarget) -> Iterator[Change]:
    yield from _differing("settings", {name: old.settings}, {name: new.settings})
    before, after = ({name: one.model_dump(include={"route", "kept_in_fp32"})} for one in (old, new))
    yield from _differing("repairs", before, after)
    methods = [{f"{name}.method": one.quantization.method} if one.quantization else {} for one in (old, new)]
    yield from _differing("settings", methods[0], methods[1])
    for key in "repairs", "conditions":
        before, after = getattr(old, key), getattr(new, key)
        gone, added = (
            ", ".join(one for one in own if one not in other) for own, other in ((before, after), (after, before))
        )
        if gone or added:
            yield Change(topic="repairs", key=f"{name}.{key}", old=gone or None, new=added or None)
    before, after = ({name: one.model_dump(include={"backend", "platform"})} for one in (old, new))
    yield from _differing("interface", before, after, breaking=True)
    if old.runtime and new.runtime:  # an application that keeps its options still runs, though not as it was gated
        yield from _differing(
            "interface", {f"{name}.options": old.runtime.options}, {f"{name}.options": new.runtime.options}
        )
    yield from _ports(name, old, new)
    if old.gate.accepts and new.gate.accepts:
        was, now = (describe_contract(one.model_dump()) for one in (old.gate.accepts, new.gate.accepts))
        if was != now:
            is_narrower = not _accepts_all(new.gate.accepts, old.gate.accepts)
            yield Change(topic="interface", key=f"{name}.accepts", old=was, new=now, breaking=is_narrower)


def _accepts_all(new: Contract, old: Contract) -> bool:
    """Whether the new contract accepts all that the old one did, in the dimensions that both have."""
    for name, was in old.dimensions.items():
        if now := new.dimensions.get(name):
            ends_sooner = now.max is not None and (was.max is None or was.max > now.max)
            period = range(was.min, was.min + was.step * now.step)
            before, after = ([one for one in period if has_length(own.model_dump(), one)] for own in (was, now))
            if ends_sooner or not set(before) <= set(after):
                return False
    pairs = ((old.values.get(name, (-math.inf, math.inf)), own) for name, own in new.values.items())
    return all(old.sums.get(name) == one for name, one in new.sums.items()) and all(
        least <= was[0] and was[1] <= greatest for was, (least, greatest) in pairs
    )


def _ports(owner: str, old_model: _Model, new_model: _Model) -> Iterator[Change]:
    for side, old, new in (
        ("inputs", old_model.inputs, new_model.inputs),
        ("outputs", old_model.outputs, new_model.outputs),
    ):
        before, after = ({port.name: port for port in ports} for ports in (old, new))
        if list(before) != list(after):
            only_added = side == "outputs" and list(after)[: len(before)] == list(before)
            was, now = ", ".join(before), ", ".join(after)
            yield Change(topic="interface", key=f"{owner}.{side}", old=was, new=now, breaking=not only_added)
        for name in filter(after.__contains__, before):
            first, second = ({f"{owner}.{name}": _addressed(ports[name])} for ports in (before, after))
            yield from _differing("interface", first, second, breaking=True)


def _addressed(port: Port) -> dict[str, Any]:
    """All that an application must get right. A setting that its way of resizing does not use is left out."""
    described = port.model_dump(exclude=_NOT_ADDRESSED | ({"shape"} if port.dtype == "uint32" else set()))  # a text
    if port.pixels:
        unused = {"stretch": ["crop_fraction", "pad_value", "align"], "letterbox": ["crop_fraction"]}
        for key in unused.get(port.pixels.resize.mode, ["pad_value"]):
            del described["pixels"]["resize"][key]
    return described


def _class_order(old: Manifest, new: Manifest) -> Iterator[Change]:
    for output in old.class_names | new.class_names:
        before, after = old.class_names.get(output, []), new.class_names.get(output, [])
        moved = [at for at, name in enumerate(before) if after and after[at : at + 1] != [name]]
        if moved:
            at, more = moved[0], f" and {len(moved) - 1} more" if len(moved) > 1 else ""
            now = after[at] if at < len(after) else None
            yield Change(topic="interface", key=f"{output}, class {at}{more}", old=before[at], new=now, breaking=True)
        elif before != after:
            was, now = (f"{len(names)} names" if names else None for names in (before, after))
            yield Change(topic="interface", key=f"{output}, classes", old=was, new=now)


def _differing(topic: Any, old: Mapping[str, Any], new: Mapping[str, Any], breaking: bool = False) -> Iterator[Change]:
    before, after = dict(_flat(old)), dict(_flat(new))
    for key in before | after:
        if (was := before.get(key)) != (now := after.get(key)):
            yield Change(topic=topic, key=key, old=_shown(was), new=_shown(now), breaking=breaking)


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(f"{prefix}{key}", value)]


def _shown(value: Any) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"
