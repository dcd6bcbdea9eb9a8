"""Reading a pickled checkpoint without running any of its code.

torch's `weights_only` refuses a whole file for one foreign object, such as Lightning's hyper-parameters. Here
everything but tensors and plain containers becomes a placeholder, and the weights can still be used.
"""

import pickle
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import torch

_ALLOWED = {
    ("collections", "OrderedDict"),
    ("torch", "Size"),
    ("torch._utils", "_rebuild_tensor"),
    ("torch._utils", "_rebuild_tensor_v2"),
    ("torch._utils", "_rebuild_tensor_v3"),
    ("torch._utils", "_rebuild_parameter"),
}


class Placeholder(dict[Any, Any]):
    """Stands for an object whose class is not loaded. `state` holds that object's attributes."""

    origin = ""
    state: Any = None

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *arguments: Any) -> "Placeholder":
        return Placeholder()

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def append(self, value: Any) -> None:
        pass

    extend = add = append

    @property
    def is_module(self) -> bool:
        return isinstance(self.state, dict) and "_modules" in self.state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _ALLOWED or (module == "torch" and isinstance(vars(torch).get(name), torch.dtype)):
            return super().find_class(module, name)
        return type(name, (Placeholder,), {"origin": f"{module}.{name}"})


def load_without_code(path: Path) -> Any:
    """The checkpoint's contents, with a `Placeholder` for every object that would need code to load."""

    def load(file: IO[bytes], **options: Any) -> Any:
        return _Unpickler(file, **options).load()

    module = SimpleNamespace(__name__="safe_pickle", Unpickler=_Unpickler, load=load)
    return torch.load(path, map_location="cpu", pickle_module=module, weights_only=False)
