"""paritygate's own quantiser. It works on the ONNX graph, and a backend's `Kernels` say what int8 may do."""

import pickle
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from paritygate.pipeline._support.arrays import evenly
from paritygate.pipeline._support.progress import counted, working
from paritygate.pipeline.backends.base import Backend, Calibration, Source
from paritygate.pipeline.backends.clipping import CLIPPING
from paritygate.pipeline.backends.int8 import Decisions, Kernels
from paritygate.pipeline.places.base import Runnable
from paritygate.pipeline.places.cpu import Cpu
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.quantize.float_layers import without_float_layers

if TYPE_CHECKING:
    from paritygate.pipeline.quantize.calibration_worker import Worker

CLIPPING_SAMPLES = 128


def with_decisions(backend: Backend, source: Source, calibration: Calibration) -> Calibration:
    """Adds the int8 layers to the calibration, unless its method is one of a vendor's own quantiser."""
    if (kernels := backend.kernels(calibration.method)) is None:
        return calibration
    decisions = without_float_layers(possible_layers(source, calibration, kernels), calibration.keep_float)
    if backend.reads_decisions:
        return replace(calibration, decisions=decisions)
    with _open(source, calibration.graph) as session:
        session.remote.write(
            decisions, kernels.rounds_outputs, written := source.workspace.scratch.absolute() / "int8.onnx"
        )
    return replace(calibration, decisions=decisions, written=written)


def with_int8_tables(source: Source) -> Source:
    """For a build with int8 weights only: converters leave embeddings in fp32, so the graph gets them in int8."""
    if "Gather" not in source.operators:
        return source
    with _open(source, source.file) as session:
        session.remote.write(
            session.remote.tables(), False, written := source.workspace.scratch.absolute() / "tables.onnx"
        )
    return replace(source, file=written)


def possible_layers(source: Source, calibration: Calibration, kernels: Kernels) -> Decisions:
    """Every layer as it would be in int8. The result is cached, since `tune` builds from one source many times."""
    kept, samples = source.workspace.scratch / f"decisions-{calibration.method}.pickle", calibration.samples
    if kept.exists():
        return pickle.loads(kept.read_bytes())
    with _open(source, calibration.graph) as session:
        session.remote.begin(kernels, len(samples))
        for sample in counted(samples, "Calibrating"):
            session.remote.observe(sample)
        with working("Balancing and rounding the weights"):
            decisions = session.remote.decide(calibration.has_learned_ranges)
        if calibration.method in CLIPPING:
            for position in counted(evenly(range(len(samples)), CLIPPING_SAMPLES), "Finding where to clip"):
                session.remote.count_magnitudes(samples[position])
            decisions = session.remote.clipped(calibration.method)
    kept.write_bytes(pickle.dumps(decisions))
    return decisions


def _open(source: Source, exported: Path) -> "Session[Worker]":
    """Starts the quantiser on the source's graph, or on the `exported` one if the source is TorchScript."""
    graph = source.file if source.file.suffix == ".onnx" else exported
    settings = {"channels_first": source.channels_first}
    model = Runnable("The quantiser", f"{__package__}.calibration_worker", [graph], source.interface, settings)
    return Cpu().open(model, source.workspace)
