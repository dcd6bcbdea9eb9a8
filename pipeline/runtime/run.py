"""Runs the model in this folder, with the runtime options in model.json. The code is in paritygate_runtime/.

python run.py INPUT...             an image, an audio file or a .npy for each input, or one .npz; prints the answers
python run.py --text TEXT [TEXT]   for a model with a tokenizer
python run.py INPUT --json         the answers as JSON
python run.py PHOTO --draw FILE    the photo with its answers on it
python run.py --help               the other options
"""

import importlib
import json
import os
import sys
from importlib.machinery import FileFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

FOLDER = Path(__file__).resolve().parent


class _UncachedLoader(SourceFileLoader):
    def set_data(self, *_: object, **__: object) -> None:
        """Writes no __pycache__, which would make the release differ from its manifest."""


def _register_package(path: str) -> str:
    """Makes the folder importable under a unique name, so that several bundles can share a process."""
    package = ModuleType(f"paritygate_runtime_{os.urandom(8).hex()}")
    package.__path__ = [path]
    sys.modules[package.__name__] = package
    sys.path_importer_cache[path] = FileFinder(path, (_UncachedLoader, [".py"]))
    return package.__name__


_package = _register_package(str(FOLDER / "paritygate_runtime"))
_spec = json.loads((FOLDER / "model.json").read_bytes())
_program = importlib.import_module(".parts_program" if "parts" in _spec else ".program", _package)
if __name__ == "__main__":
    _program.main(FOLDER)
elif "parts" not in _spec:
    Model, load = _program.runner(_spec), _program.load
