"""The file formats. `Params`, `Verdict` and `Manifest` are public; the modules behind them are not."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paritygate.schemas.manifest import Manifest
    from paritygate.schemas.params import Params
    from paritygate.schemas.verdict import Verdict

__all__ = ["Manifest", "Params", "Verdict"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{name.lower()}"), name)
