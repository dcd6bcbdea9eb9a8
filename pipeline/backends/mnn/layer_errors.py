"""Where another CPU's values part from this computer's. The intermediates are asked for as outputs, by name."""

from collections.abc import Callable
from dataclasses import replace

from paritygate.pipeline._support.arrays import Arrays, relative_error
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.base import LayerError
from paritygate.pipeline.backends.mnn.formats import Net
from paritygate.pipeline.devices.base import Device, Runnable
from paritygate.pipeline.devices.session import Session
from paritygate.schemas.ports import Interface, Port


def layer_errors(
    model: Runnable, sample: Arrays, open_here: Callable[[Interface], Session], device: Device, workspace: Workspace
) -> list[LayerError]:
    """A layer's own error is what it adds to that of its inputs. After a NaN nothing more can be told."""
    computed, layers = {port.runtime_name for port in model.interface.inputs}, []
    for inputs, outputs in Net(model.files[0].read_bytes()).wiring():
        if outputs and computed.intersection(inputs):
            computed.update(outputs)
            layers.append((inputs, outputs[0]))
    tensors = [Port(name=output, runtime_name=output, shape=[], dtype="float32") for _, output in layers]
    ports = model.interface.model_copy(update={"outputs": tensors, "tail": None})
    with open_here(ports) as session:
        here = session.run(sample)
    with device.open(replace(model, interface=ports), workspace) as session:
        errors = {name: relative_error(here[name], got) for name, got in session.run(sample).items()}
    found = []
    for inputs, output in layers:
        inherited = max(errors.get(one, 0) for one in inputs)
        own = errors[output] - inherited if errors[output] > inherited else 0
        found.append(LayerError(output, [here[one] for one in inputs if one in here], here[output], own))
    return found
