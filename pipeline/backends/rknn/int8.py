"""What the toolkit's quantiser needs: a list of sample files, and the tensors to keep in fp16."""

import numpy as np

from paritygate.pipeline._support.progress import counted
from paritygate.pipeline.backends.base import Calibration, Source
from paritygate.pipeline.passes.graphs import constant, load_graph
from paritygate.pipeline.runtime.tensors import as_file_takes
from paritygate.schemas.ports import Interface

DATASET = "dataset.txt"


def write_dataset(source: Source, interface: Interface, calibration: Calibration) -> str:
    """Writes the samples as .npy files with a list of them, and returns the list's name.

    The files are NCHW, and raw where mean and std are built in. A space in a name would break the list.
    """
    scratch, lines = source.workspace.scratch, []
    if not (scratch / DATASET).exists():  # `tune` builds from one source many times
        for number, sample in enumerate(counted(calibration.samples, "Calibrating")):
            names = [f"sample_{number}_{place}.npy" for place in range(len(interface.inputs))]
            for name, port in zip(names, interface.inputs, strict=True):
                values = as_file_takes(sample[port.name], port.model_dump())
                np.save(scratch / name, values.transpose(0, 3, 1, 2) if port.layout else values)
            lines.append(" ".join(names))
        (scratch / DATASET).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return DATASET


def float_tensors(source: Source, calibration: Calibration) -> list[str]:
    """The tensors on both sides of each node that is to stay in fp16. The toolkit lets no input be one."""
    names = []
    for node in load_graph(source.file).graph if calibration.keep_float else ():
        if node.name in calibration.keep_float:
            sides = [
                value
                for value in (*node.inputs, *node.outputs)
                if value is not None and value.producer() and constant(value) is None
            ]
            fused = [user.outputs[0] for user in node.outputs[0].consumers() if user.op_type in ("Relu", "Clip")]
            names += [str(value.name) for value in sides + fused]
    return list(dict.fromkeys(names))
