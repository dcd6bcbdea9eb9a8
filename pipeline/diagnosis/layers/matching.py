"""Pairing a runtime's intermediates with an ONNX graph's tensors. Converters fuse, split and rename layers."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from paritygate.pipeline.arrays import Array, rms
from paritygate.pipeline.backends.blobs import Blob
from paritygate.pipeline.node_names import ACTIVATIONS

NOT_FINITE = 10.0  # stands for the error of NaN and infinity
ALIKE = 0.35  # up to this error the values alone identify a tensor
MAX_HOPS = 12  # a fused layer, such as a LayerNorm, covers several nodes
MAX_FUSED = 3
VOUCHING = 6.0  # a wrong tensor has no descendant that is this many times more accurate
_PROBES = 2048
_HUGE = 1e30  # a mask, which a converter may write with another constant


@dataclass(frozen=True)
class Match:
    blob: Blob
    tensor: Blob
    error: float


def relative_error(expected: Array, got: Array) -> float:
    if not np.isfinite(got).all():
        return NOT_FINITE
    error = rms(expected.ravel().astype(np.float64) - got.ravel())
    return min(error / (rms(expected) or rms(got) or 1.0), NOT_FINITE)


def _probe(values: Array) -> Array:
    flat = values.ravel()
    return flat if flat.size <= _PROBES else flat[np.random.default_rng(0).integers(flat.size, size=_PROBES)]


def _is_numeric(blob: Blob) -> bool:
    return blob.value.dtype.kind in "fi" and blob.value.size > 1


def _form(blob: Blob) -> tuple[int, str]:
    return blob.value.size, blob.value.dtype.kind


class Matcher:
    def __init__(self, tensors: list[Blob]) -> None:
        self._tensors = {tensor.name: tensor for tensor in tensors}
        self._places = {tensor.name: place for place, tensor in enumerate(tensors)}
        self._users: dict[str, list[str]] = defaultdict(list)
        self._by_form: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._probes: dict[str, Array] = {}
        self._claimed = {tensor.name: 0.0 for tensor in tensors if tensor.type == "Input"}  # with the pair's error
        for tensor in tensors:
            for source in tensor.inputs or ():
                self._users[source].append(tensor.name)
            if _is_numeric(tensor) and np.abs(tensor.value).max() < _HUGE:
                self._by_form[_form(tensor)].append(tensor.name)
                self._probes[tensor.name] = _probe(tensor.value)
        self._inputs = list(self._claimed)
        self._passed = set(self._inputs)  # paired, or fused into a layer that is

    def match(self, blobs: list[Blob]) -> list[Match]:
        matches, origins, made = dict[str, Match](), dict[str, list[str]](), dict[str, Blob]()
        for blob in blobs:
            sources = [made[name] for name in blob.inputs or () if name in made]
            made[blob.name] = blob
            origins[blob.name] = [name for source in sources for name in origins[source.name]]
            is_new = _is_numeric(blob) and not any(_same(blob.value, source.value) for source in sources)
            if blob.type == "Input":
                origins[blob.name] = self._inputs
            elif is_new and (name := self._counterpart(blob, origins[blob.name])):
                origins[blob.name], tensor = [name], self._tensors[name]
                self._claimed[name] = relative_error(tensor.value, blob.value)
                self._pass(name)
                matches[name] = Match(blob, tensor, self._claimed[name])
            origins[blob.name] = list(dict.fromkeys(origins[blob.name]))
        return self._plausible(list(matches.values()))

    def _pass(self, name: str) -> None:
        pending = [name]
        while pending:
            if (name := pending.pop()) not in self._passed and name in self._tensors:
                self._passed.add(name)
                pending += self._tensors[name].inputs or ()

    def _counterpart(self, blob: Blob, origins: list[str]) -> str | None:
        probe = _probe(blob.value)
        errors = {name: relative_error(self._probes[name], probe) for name in self._by_form[_form(blob)]}
        free = {name: error for name, error in errors.items() if name not in self._claimed}
        best = min(errors, key=lambda name: (errors[name], name in self._claimed), default=None)
        if best in self._claimed and errors[best] < min(ALIKE, min(free.values(), default=1) / 2):
            # A copy of a paired tensor, or the last step of an operator that the converter wrote as several.
            return best if errors[best] < self._claimed[best] / 2 else None
        if blob.name in free:  # a name can hold the value after a fused activation
            near = {blob.name: 0} | self._descendants([blob.name], MAX_FUSED)
        else:
            near = self._descendants(origins, MAX_HOPS)
        for name in sorted(near, key=self._places.__getitem__):  # a join is as far away as its longest branch
            near[name] = max([near[name], *(near[one] + 1 for one in self._tensors[name].inputs or () if one in near)])
        choice = self._likeliest({name: hops for name, hops in near.items() if name in free}, free, probe)
        anywhere = min(free, key=free.__getitem__, default=None)
        if anywhere and free[anywhere] < ALIKE and (choice is None or free[anywhere] < free[choice] / VOUCHING):
            return anywhere
        return choice

    def _likeliest(self, near: dict[str, int], errors: dict[str, float], probe: Array) -> str | None:
        if not near or min(errors[name] for name in near) <= ALIKE:
            return min(near, key=lambda name: (errors[name] + 1e-7) * (1 + 0.15 * near[name]), default=None)
        # The values are far off, so it is the nearest tensor; their signs tell whether its activation is fused.
        nearest = [name for name, hops in near.items() if hops <= min(near.values()) + self._is_activation(name)]
        signed = bool((probe < 0).any())
        return min(nearest, key=lambda name: (bool((self._probes[name] < 0).any()) != signed, errors[name]))

    def _is_activation(self, name: str) -> bool:
        return self._tensors[name].type in ACTIVATIONS

    def _descendants(self, names: list[str], hops: int, past_claimed: bool = False) -> dict[str, int]:
        found: dict[str, int] = {}
        for hop in range(1, hops + 1):
            users = dict.fromkeys(user for name in names for user in self._users[name])
            names = [name for name in users if name not in found and (past_claimed or name not in self._passed)]
            found |= dict.fromkeys(names, hop)
        return found

    def _plausible(self, matches: list[Match]) -> list[Match]:
        """Drops a helper tensor of the converter's own that was paired for its size alone."""
        errors = {match.tensor.name: match.error for match in matches}

        def vouched_against(match: Match) -> bool:
            later = self._descendants([match.tensor.name], MAX_HOPS, past_claimed=True)
            return any(errors.get(name, np.inf) < min(match.error, 1.5) / VOUCHING for name in later)

        return [match for match in matches if match.error < ALIKE or not vouched_against(match)]


def _same(first: Array, second: Array) -> bool:
    return first.size == second.size and np.array_equal(first.ravel(), second.ravel(), equal_nan=True)
