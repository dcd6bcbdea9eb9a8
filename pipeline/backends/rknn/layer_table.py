"""Reading the table of layers, and the sums of memory, that the toolkit prints as it builds."""

import re
from dataclasses import dataclass

from paritygate.schemas.cost import NpuCost

_TITLE = "Network Layer Information Table"
# Its columns: number, type, data type, processor, shapes, cycles as DDR/NPU/total, kilobytes moved, and name.
_ROW = re.compile(r"^D RKNN: \[.*?\] \d+ +(\w+) +(\S+) +([CNG]PU) .*?\d+/\d+/(\d+) +(\d+) +(\S.*?) *$", re.MULTILINE)
_NO_COMPUTE = ("InputOperator", "OutputOperator", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_PRODUCT = re.compile("Conv|MatMul|Gemm|LSTM|GRU", re.IGNORECASE)


@dataclass(frozen=True)
class _Row:
    type: str
    dtype: str
    processor: str
    cycles: str
    kilobytes: str
    name: str  # an operator's type, `:`, and a name that begins with its ONNX node's


class LayerTable:
    """A hybrid build prints several tables, of which the last is the file's."""

    def __init__(self, log: str) -> None:
        self._text = log.rpartition(_TITLE)[2]
        self._rows = [_Row(*fields) for fields in _ROW.findall(self._text)]

    @property
    def on_cpu(self) -> list[str]:
        names = (row.name for row in self._rows if row.processor == "CPU" and row.type not in _NO_COMPUTE)
        return list(dict.fromkeys(names))

    @property
    def in_int8(self) -> list[str]:
        rows = (row for row in self._rows if row.dtype in ("INT8", "UINT8") and _PRODUCT.search(row.type))
        return [row.name.partition(":")[2] for row in rows]

    @property
    def weight_bytes(self) -> int | None:
        return self._total("Weight")

    @property
    def cost(self) -> NpuCost | None:
        if not self._rows:
            return None
        return NpuCost(
            cycles=sum(int(row.cycles) for row in self._rows),
            memory_traffic_bytes=1024 * sum(int(row.kilobytes) for row in self._rows),
            activation_bytes=self._total("Internal") or 0,
            cpu_operators=self.on_cpu,
        )

    def _total(self, kind: str) -> int | None:
        found = re.search(rf"Total {kind} Memory Size: ([\d.e+]+)KB", self._text)
        return round(1024 * float(found[1])) if found else None
