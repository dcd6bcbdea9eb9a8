"""Each layer's own error on another CPU, from one run. Every layer there gets this computer's values as its inputs."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from paritygate.pipeline._support.arrays import Arrays, relative_error
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.base import LayerError
from paritygate.pipeline.backends.ncnn.formats import Layer, read_param, write_model
from paritygate.pipeline.devices.base import Device, Runnable
from paritygate.pipeline.devices.session import Session
from paritygate.schemas.ports import Interface, Port


def layer_errors(
    model: Runnable, sample: Arrays, open_here: Callable[[Interface], Session], device: Device, workspace: Workspace
) -> list[LayerError]:
    layers = read_param(model.files[0])
    blobs = [_port(blob) for layer in layers for blob in layer.outputs]
    with open_here(Interface(inputs=model.interface.inputs, outputs=blobs)) as session:
        here = session.run(sample)
    computing = [layer for layer in layers if layer.type != "Input"]
    fed = {f"{blob}_given": here[blob] for layer in computing for blob in layer.inputs}
    apart = [replace(layer, inputs=[f"{blob}_given" for blob in layer.inputs]) for layer in computing]
    param = Path(workspace.scratch, "apart.param")
    write_model([Layer("Input", name, [], [name], {}) for name in fed] + apart, param, param.with_suffix(".none"))
    ports = Interface(inputs=list(map(_port, fed)), outputs=[_port(layer.outputs[0]) for layer in computing])
    with device.open(replace(model, files=[param, model.files[1]], interface=ports), workspace) as session:
        there = session.run(fed)
    return [
        LayerError(one.name, [here[blob] for blob in one.inputs], output, relative_error(output, got))
        for one in computing
        for output, got in [(here[one.outputs[0]], there[one.outputs[0]])]
    ]


def _port(blob: str) -> Port:
    return Port(name=blob, runtime_name=blob, shape=[], dtype="float32", batch_index=0)
