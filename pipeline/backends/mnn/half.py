"""MNN 3.6's `--fp16` truncates, which shrinks every weight a little. Weights rounded first lose nothing more.

They are rounded in the fp32 .mnn file, since the converter fuses scales into them on the way from ONNX.
"""

from pathlib import Path

import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table

NAME = "round_fp16_weights"
# Field numbers in MNN's schema.
_NET_OPERATORS, _PARAMETER_TYPE, _PARAMETER = 3, 1, 2
_VALUES_BY_PARAMETER_TYPE = {7: 7, 9: 1}  # Blob.float32s, Convolution2D.weight


def round_weights(source: Path, destination: Path) -> None:
    data = bytearray(source.read_bytes())
    net = Table(data, int.from_bytes(data[:4], "little"))
    operators = _field(net, _NET_OPERATORS)
    for place in range(net.VectorLen(operators)):
        operator = Table(data, net.Indirect(net.Vector(operators) + 4 * place))
        if not (type_at := _field(operator, _PARAMETER_TYPE)):
            continue
        if number := _VALUES_BY_PARAMETER_TYPE.get(operator.Get(number_types.Uint8Flags, operator.Pos + type_at)):
            parameter = Table(data, operator.Indirect(operator.Pos + _field(operator, _PARAMETER)))
            if values_at := _field(parameter, number):
                values = np.frombuffer(data, "<f4", parameter.VectorLen(values_at), parameter.Vector(values_at))
                values[:] = values.clip(-65504, 65504).astype(np.float16)
    destination.write_bytes(data)


def _field(table: Table, number: int) -> int:
    return table.Offset(4 + 2 * number)
