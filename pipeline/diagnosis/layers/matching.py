"""Pairing a runtime's intermediates with an ONNX graph's tensors. Converters fuse, split and rename layers."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from paritygate.pipeline._support.arrays import Array, rms
from paritygate.pipeline.passes.node_names import ACTIVATIONS
from paritygate.pipeline.places.blobs import Blob

NOT_FINITE = 10.0  # stands for the error of NaN and infinity
ALIKE = 0.35  # up to this error the values alone identify a tensor
CLEARLY_BETTER = 6.0  # times more accurate
MAX_HOPS = 12  # a fused layer, such as a LayerNorm, covers several nodes
MAX_FUSED = 3
_PROBES = 2048
_HUGE, _MASKED = 1e30, 5e3  # a mask, and the least that a converter writes in its place


@dataclass(frozen=True)
class Match:
    blob: Blob
    tensor: Blob
    error: float


def relative_error(expected: Array, got: Array) -> float:
    """The RMS error as a share of the expected values' size."""
    if not np.isfinite(got).all():
        return NOT_FINITE
    error = rms(expected.ravel().astype(np.float64) - got.ravel())
    return min(error / (rms(expected) or rms(got) or 1.0), NOT_FINITE)


class _Dataflow:
    """One model's tensors, without those that only copy or reshape another."""

    def __init__(self, blobs: list[Blob]) -> None:
        self.blobs: dict[str, Blob] = {}
        self.sources: dict[str, list[str]] = {}
        self._users: dict[str, list[str]] = defaultdict(list)
        self.original: dict[str, str] = {}
        for blob in blobs:
            sources = list(dict.fromkeys(self.original[name] for name in blob.inputs or () if name in self.original))
            copied = next((name for name in sources if _same(blob.value, self.blobs[name].value)), None)
            if copied:
                self.original[blob.name] = copied
                continue
            name = blob.name if blob.name not in self.blobs else f"{blob.name}#{len(self.blobs)}"
            self.original[blob.name], self.blobs[name], self.sources[name] = name, blob, sources
            for source in sources:
                self._users[source].append(name)
        self._positions = {name: position for position, name in enumerate(self.blobs)}

    def after(self, names: list[str], hops: int, excluded: Collection[str] = ()) -> dict[str, int]:
        """The tensors within `hops` steps after `names`, each with its distance along its longest branch."""
        found: dict[str, int] = {}
        for _ in range(hops):
            users = dict.fromkeys(user for name in names for user in self._users[name])
            names = [name for name in users if name not in found and name not in excluded]
            found |= dict.fromkeys(names, 0)
        for name in sorted(found, key=self._positions.__getitem__):
            found[name] = 1 + max(found.get(source, 0) for source in self.sources[name])
        return found


class Matcher:
    """Given the graph's tensors for one sample, pairs each of a runtime's intermediates with the one it stands for."""

    def __init__(self, tensors: list[Blob]) -> None:
        self._graph = _Dataflow(tensors)
        self._inputs = [tensor.name for tensor in tensors if tensor.type == "Input"]
        self._paired = dict.fromkeys(self._inputs, 0.0)  # with the pair's error
        self._covered = set(self._inputs)  # paired, or fused into a layer that is
        self._probes: dict[tuple[int, str], dict[str, Array]] = defaultdict(dict)
        self._masks: set[tuple[int, str]] = set()
        for name, tensor in self._graph.blobs.items():
            if _is_numeric(tensor) and np.abs(tensor.value).max() < _HUGE:
                self._probes[_size_and_kind(tensor)][name] = _probe(tensor.value)
            elif _is_numeric(tensor):
                self._masks.add(_size_and_kind(tensor))

    def match(self, blobs: list[Blob]) -> list[Match]:
        runtime, matches, origins = _Dataflow(blobs), dict[str, Match](), dict[str, list[str]]()
        for own, blob in runtime.blobs.items():
            origins[own] = list(dict.fromkeys(name for source in runtime.sources[own] for name in origins[source]))
            if blob.type == "Input":
                origins[own] = self._inputs
            elif _is_numeric(blob) and (name := self._counterpart(blob, origins[own])):
                origins[own], tensor = [name], self._graph.blobs[name]
                self._paired[name] = relative_error(tensor.value, blob.value)
                self._cover(name)
                matches[name] = Match(blob, tensor, self._paired[name])
        return self._plausible(list(matches.values()), runtime)

    def _cover(self, name: str) -> None:
        pending = [name]
        while pending:
            if (name := pending.pop()) not in self._covered:
                self._covered.add(name)
                pending += self._graph.sources[name]

    def _counterpart(self, blob: Blob, origins: list[str]) -> str | None:
        if _size_and_kind(blob) in self._masks and blob.value.min() <= -_MASKED:
            return None
        probe, probes = _probe(blob.value), self._probes[_size_and_kind(blob)]
        errors = {name: relative_error(other, probe) for name, other in probes.items()}
        free = {name: error for name, error in errors.items() if name not in self._paired}
        best = min(errors, key=lambda name: (errors[name], name in self._paired), default=None)
        if best in self._paired and errors[best] < min(ALIKE, min(free.values(), default=1) / 2):
            # A copy of a paired tensor, or the last step of an operator that the converter wrote as several.
            # Such a step removes none of the error that both inherit, so it need only be nearer.
            return best if errors[best] < self._paired[best] / (1 if origins == [best] else 2) else None
        if (named := self._graph.original.get(blob.name)) in free:  # it can hold the value after a fused activation
            near = {named: 0} | self._graph.after([named], MAX_FUSED, self._covered)
        else:
            near = self._graph.after(origins, MAX_HOPS, self._covered)
        near = {name: hops for name, hops in near.items() if name in free}
        choice = self._likeliest(near, free, {name for name in near if (probes[name] < 0).any() != (probe < 0).any()})
        anywhere = min(free, key=free.__getitem__, default=None)
        if anywhere and free[anywhere] < ALIKE and (choice is None or free[anywhere] < free[choice] / CLEARLY_BETTER):
            return anywhere
        return choice

    def _likeliest(self, near: dict[str, int], errors: dict[str, float], other_signs: set[str]) -> str | None:
        scores = {name: (errors[name] + 1e-7) * (1 + 0.15 * hops) for name, hops in near.items()}
        if not near or min(scores.values()) <= ALIKE:
            return min(scores, key=scores.__getitem__, default=None)
        # The values are far off, so it is the nearest tensor; their signs tell whether its activation is fused.
        least = min(near.values())
        nearest = [name for name, hops in near.items() if hops <= least + (self._graph.blobs[name].type in ACTIVATIONS)]
        return min(nearest, key=lambda name: (name in other_signs, errors[name]))

    def _plausible(self, matches: list[Match], runtime: _Dataflow) -> list[Match]:
        """Drops matches of a converter's helper tensors: they are far off, but their results are correct."""
        by_tensor = {match.tensor.name: match.error for match in matches}
        by_blob = {match.blob.name: match.error for match in matches}
        kept, noise = [], 5e-4
        for match in matches:
            if match.error >= ALIKE:
                later = [by_tensor.get(name, np.inf) for name in self._graph.after([match.tensor.name], MAX_HOPS)]
                later += [by_blob.get(name, np.inf) for name in runtime.after([match.blob.name], MAX_HOPS)]
                if min(later, default=np.inf) < min(min(match.error, 1.5) / CLEARLY_BETTER, 4 * noise):
                    continue
            kept.append(match)
            noise = max(noise, match.error)
        return kept


def _probe(values: Array) -> Array:
    flat = values.ravel()
    return flat if flat.size <= _PROBES else flat[np.random.default_rng(0).integers(flat.size, size=_PROBES)]


def _is_numeric(blob: Blob) -> bool:
    return blob.value.dtype.kind in "fi" and blob.value.size > 1


def _size_and_kind(blob: Blob) -> tuple[int, str]:
    return blob.value.size, blob.value.dtype.kind


def _same(first: Array, second: Array) -> bool:
    alike = first.size == second.size and first.dtype == second.dtype
    return alike and np.array_equal(first.ravel(), second.ravel(), equal_nan=True)
