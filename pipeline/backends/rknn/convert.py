"""From ONNX to a .rknn file, and to a simulator that runs the same build."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paritygate.pipeline._support.errors import ToolError, some
from paritygate.pipeline._support.files import link
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.base import Build, Calibration, Source, UnsupportedOperators
from paritygate.pipeline.backends.failures import max_silence_for, with_last_error_line
from paritygate.pipeline.backends.rknn import crashing_rules
from paritygate.pipeline.backends.rknn.environment import rknn_python
from paritygate.pipeline.backends.rknn.layer_table import LayerTable
from paritygate.pipeline.backends.rknn.simulator import SimulatorSession
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.places.simulator import Simulator
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.params import App
from paritygate.schemas.ports import Interface

if TYPE_CHECKING:
    from paritygate.pipeline.backends.rknn.worker import Worker

_CUSTOM = re.compile(r"No lowering found for: (.*), node type")
_UNSUPPORTED = re.compile(r"(?:No Op registered for|Unsupport(?:ed)? (?:CPU )?op:?) (\w+)")


def toolkit_child(workspace: Workspace) -> "Child[Worker]":
    return Child("rknn-toolkit2", f"{__package__}.worker", workspace, python=rknn_python(workspace.tools))


def convert(
    source: Source, job: ConvertJob, platform: str, destination: Path, calibration: Calibration | None
) -> Build:
    """Writes the .rknn file, and returns a build whose session is the simulator. Rules that fail are switched off."""
    workspace, interface = source.workspace, device_interface(source.interface, job.app)
    if calibration and calibration.written:  # its QuantizeLinear pairs state all that is to be int8
        job = job.model_copy(update={"options": crashing_rules.for_qdq_graphs(job.options)})
        source, calibration = replace(source, file=calibration.written), None
    graph = link(source.file, workspace.scratch / "model.onnx")
    config = {"target_platform": platform, **_normalization(interface), **job.options}
    dataset, in_float = None, []
    if calibration:
        from paritygate.pipeline.backends.rknn.int8 import float_tensors, write_dataset

        config["quantized_algorithm"] = calibration.method
        dataset, in_float = write_dataset(source, interface, calibration), float_tensors(source, calibration)
    while True:
        child = toolkit_child(workspace)
        try:
            with Session.starting(child):
                child.max_silence = crashing_rules.max_silence(
                    None if calibration else max_silence_for(graph, workspace.tools)
                )
                child.remote.build(graph.name, crashing_rules.configured(config, source.learnt), dataset, in_float)
                child.max_silence = None
                child.remote.simulate(interface.model_dump(), str(destination.absolute()))
            break
        except ToolError as error:
            if not crashing_rules.learn(child.output(), source.learnt, source.skipped):
                raise _explained(error, child.output()) from None
    if not destination.is_file() or not destination.stat().st_size:
        child.close()
        raise ToolError("rknn-toolkit2 reported success but wrote no model", workspace.log)
    session = SimulatorSession(child, interface, Simulator.kind, {"platform": platform})

    def build_again(changed: Source) -> Session:
        again = convert(changed, job, platform, changed.workspace.scratch / destination.name, calibration).session
        assert again
        return again

    session.source, session.build_again = source, build_again
    table = LayerTable(log := child.output())
    build = Build(interface, crashing_rules.repairs(source.learnt), _cpu_warnings(table.on_cpu, log), session)
    build.in_int8, build.weight_bytes, build.npu = table.in_int8, table.weight_bytes, table.cost
    build.activation_width = 1 if calibration else 2
    return build


def device_interface(source: Interface, app: Mapping[str, App]) -> Interface:
    """The ports as a board takes them. Images are plain NHWC pixels, unless the application normalises them."""
    result = source.model_copy(deep=True)
    for port in result.inputs:
        if port.layout == "nchw":
            port.shape, port.layout, port.source_layout = [port.shape[axis] for axis in (0, 2, 3, 1)], "nhwc", "nchw"
        if port.pixels:
            own = app.get(port.name, App())
            port.pixels.built_in = _all_equal(own.mean, 0) and _all_equal(own.norm, 1)
            port.dtype = "uint8" if port.pixels.built_in else port.dtype
    return result


def _all_equal(values: list[float] | float, value: float) -> bool:
    return set(values if isinstance(values, list) else [values]) == {value}


def _normalization(interface: Interface) -> dict[str, Any]:
    recipes = [port.pixels if port.pixels and port.pixels.built_in else None for port in interface.inputs]
    if not any(recipes):
        return {}
    channels = [int(port.shape[-1 if port.layout else min(1, len(port.shape) - 1)]) for port in interface.inputs]
    pairs = list(zip(recipes, channels, strict=True))
    return {
        "mean_values": [recipe.mean if recipe else [0] * count for recipe, count in pairs],
        "std_values": [[1 / norm for norm in recipe.norm] if recipe else [1] * count for recipe, count in pairs],
    }


def _cpu_warnings(layers: list[str], log: str) -> list[str]:
    warnings = [f"RKNN places these operators on the CPU, which is slow: {some(layers, 12)}."] if layers else []
    if custom := list(dict.fromkeys(_CUSTOM.findall(log))):
        warnings.append(
            f"RKNN builds {some(custom)} as custom operators. The board's runtime may lack them: test there."
        )
    return warnings


def _explained(error: ToolError, log: str) -> ToolError:
    operators = _UNSUPPORTED.findall(log)
    return UnsupportedOperators(list(dict.fromkeys(operators))) if operators else with_last_error_line(error, log)
