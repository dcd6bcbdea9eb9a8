"""MNN's native converter and quantiser, in a child process.

Never `MNN.tools` or the console scripts: in MNN 3.6 they run pip and contact a telemetry service.
"""

import _tools


class Worker:
    def convert(self, arguments: list[str]) -> None:
        _tools.mnnconvert(["mnnconvert", *arguments])

    def quantize(self, arguments: list[str]) -> None:
        _tools.mnnquant(["mnnquant", *arguments])
