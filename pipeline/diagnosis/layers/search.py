"""Finding the first layer that goes wrong.

A layer's own error is measured by giving the ONNX nodes that it stands for the other side's inputs to them. What
it inherits then cancels.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline._support.files import fresh_folder
from paritygate.pipeline.diagnosis.lab import Lab
from paritygate.pipeline.diagnosis.layers.matching import Match, Matcher, relative_error
from paritygate.pipeline.gate.judge import rounded
from paritygate.pipeline.gate.limits import gate_key
from paritygate.pipeline.passes.node_names import ACTIVATIONS, MOVES, module_of
from paritygate.pipeline.places.blobs import Blob
from paritygate.pipeline.places.session import Session
from paritygate.schemas.verdict import Cause, LayerFigures

if TYPE_CHECKING:
    from paritygate.pipeline.diagnosis.layers.cutting import CutGraph

Effect = Literal["none", "mends", "disturbs"]  # of exposing the intermediates, on the outputs
_OWN_NOISE = {"fp32": 5e-5, "fp16": 0.006, "int8": 0.2}  # the most that a correct layer adds
_WINOGRAD_NOISE = 3e-4  # of a correct fp32 convolution; it is blamed only if nothing is clearly worse
_STANDS_OUT = 4.0  # times the usual layer before it


@dataclass(frozen=True)
class WrongLayer:
    """The first layer that is wrong on right inputs, with what it should give and what it gave."""

    figures: LayerFigures
    expected: Array
    got: Array
    peak: float
    largest_before: float
    without_activations: Callable[[], Iterator[tuple[str, Array]]]  # the layer's output with each one left out


@dataclass(frozen=True)
class Entry:
    """The first layer, which shows what the candidate took its input to be."""

    got: Array
    open_reference: Callable[[], Session]  # takes the model's inputs, and has this one output


@dataclass
class LayerSearch:
    """What the search has found: each layer's errors, and the first wrong one if any stands out."""

    figures: list[LayerFigures] = field(default_factory=list)
    first_wrong: WrongLayer | None = None
    exposing: Effect = "none"
    entry: "Entry | None" = None
    notes: list[str] = field(default_factory=list)
    makers: dict[str, str] = field(default_factory=dict)  # the ONNX node that makes each tensor

    def at_node(self, node: str, cause: Cause) -> Cause:
        own = next((one for one in self.figures if one.node == node), None)
        layer = own.layer if own else self.first_wrong.figures.layer if self.first_wrong else node
        return cause.model_copy(update={"layer": layer, "node": node, "module": module_of(node)})

    def at_output(self, name: str, cause: Cause) -> Cause:
        if node := self.makers.get(name):
            return cause.model_copy(update={"layer": node, "node": node, "module": module_of(node)})
        return cause


def search_layers(lab: Lab, inputs: Arrays, precision: str, effect_of: Callable[[Arrays], Effect]) -> LayerSearch:
    """Traces one sample through both models, and measures each layer's own error.

    `effect_of` says whether exposing the intermediates has changed the candidate's outputs.
    """
    from paritygate.pipeline.diagnosis.layers.cutting import CutGraph

    graph, source, candidate = lab.graph or lab.candidate_graph, lab.source, lab.candidate
    if not graph or not source or not candidate:
        return LayerSearch()
    right, (wrong, outputs) = source.trace(inputs)[0], candidate.trace(inputs)
    # With no correct graph, the candidate's own is the one that is cut, and PyTorch's values are fed to it.
    tensors, blobs = (right, wrong + _as_blobs(outputs, wrong)) if lab.graph else (wrong, right)
    search = LayerSearch(makers={one.name: one.layer for one in tensors}, exposing=effect_of(outputs))
    if search.exposing != "none":
        search.notes.append(f"Exposing the intermediates {search.exposing} the model, so no layer can be blamed.")
    matches = Matcher(tensors).match(blobs)
    if not matches:
        return search
    given = {
        one.tensor.name: one.blob.value.reshape(one.tensor.value.shape).astype(one.tensor.value.dtype)
        for one in matches
    }
    cut = CutGraph(graph, {one.name: one.value for one in tensors if one.type == "Input"}, given)
    computed, first = cut.run(given, lab.workspace), next(iter(given))
    if lab.graph:
        search.entry = Entry(given[first], partial(cut.open, [first], lab.workspace))
    pairs = [(computed[name], given[name]) if lab.graph else (given[name], computed[name]) for name in given]
    for match, (expected, got) in zip(matches, pairs, strict=True):
        inherited_nan = not np.isfinite(expected).all()
        search.figures.append(_figures(match, cut, 0.0 if inherited_nan else relative_error(expected, got), lab))
    position = None if search.exposing != "none" else _first_wrong([one.own_error for one in search.figures], precision)
    if position is not None:
        name, (expected, got) = matches[position].tensor.name, pairs[position]
        search.figures[position].first_wrong = True
        search.first_wrong = WrongLayer(
            search.figures[position],
            expected.astype(np.float64),
            got.astype(np.float64),
            peak=float(np.abs(expected).max()),
            largest_before=max((one.own_error for one in search.figures[:position]), default=0.0),
            without_activations=partial(_without_activations, cut, name, lab),
        )
        if lab.keep:
            _save_piece(cut, name, expected, got, fresh_folder(lab.keep))
            search.notes.append(f"The failing subgraph, with its inputs and both outputs, is in {lab.keep}.")
    return search


def _as_blobs(outputs: Arrays, blobs: list[Blob]) -> list[Blob]:
    return [Blob(name, name, "Output", value) for name, value in outputs.items() if name not in {b.name for b in blobs}]


def _figures(match: Match, cut: "CutGraph", own_error: float, lab: Lab) -> LayerFigures:
    nodes = cut.nodes_for([match.tensor.name])
    working = [node for node in nodes if node.op_type not in MOVES] or nodes
    main = ([node for node in working if node.op_type not in ACTIVATIONS] or working)[-1]
    named = (node for node in working if node.op_type == match.blob.type and node.op_type not in ("Relu", "Clip"))
    main = next(named, main)
    own = lab.graph and match.blob.type != "Output"
    return LayerFigures(
        layer=match.blob.layer if own else str(main.name),
        type=match.blob.type if own else main.op_type,
        node=main.name,
        module=module_of(main.name),
        error=rounded(match.error),
        own_error=rounded(own_error),
    )


def _first_wrong(own_errors: list[float], precision: str) -> int | None:
    largest = max(own_errors)
    least = max(_OWN_NOISE[gate_key(precision)], 0.05 * min(largest, 1.0), min(largest / 2, _WINOGRAD_NOISE))
    for position, error in enumerate(own_errors):
        if error > least and error > _STANDS_OUT * np.median(own_errors[:position] or [0.0]):
            return position
    return None


def _without_activations(cut: "CutGraph", name: str, lab: Lab) -> Iterator[tuple[str, Array]]:
    for node in cut.nodes_for([name]) if lab.graph else ():
        if node.op_type in ACTIVATIONS:
            yield str(node.name), cut.run([name], lab.workspace, bypass=node.name)[name].astype(np.float64)


def _save_piece(cut: "CutGraph", name: str, expected: Array, got: Array, folder: Path) -> None:
    from paritygate.pipeline.passes.graphs import serialized

    model, feed = cut.piece([name])
    (folder / "subgraph.onnx").write_bytes(serialized(model))
    np.savez(folder / "inputs.npz", allow_pickle=False, **feed)
    np.savez(folder / "outputs.npz", expected=expected, got=got)
