"""Convert PyTorch models to ncnn, MNN and RKNN, and release only what matches PyTorch.

    result = paritygate.convert(model, samples, backend="ncnn", precision="fp16", out="release")

The names in `__all__` are public, with those of `paritygate.schemas`. Each is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paritygate.pipeline._support.errors import ParitygateError, ToolError, UserError
    from paritygate.pipeline.api import compare, convert, verify
    from paritygate.pipeline.report.results import ComparisonResult, ConversionResult, VerificationResult

__all__ = [
    "ComparisonResult",
    "ConversionResult",
    "ParitygateError",
    "ToolError",
    "UserError",
    "VerificationResult",
    "compare",
    "convert",
    "verify",
]

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "_support.errors" if name.endswith("Error") else "api"
        return getattr(import_module(f"{__name__}.pipeline.{module}"), name)


def __dir__() -> list[str]:
    return __all__
