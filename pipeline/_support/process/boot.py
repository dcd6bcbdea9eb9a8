"""How every Python child starts: `python boot.py MODULE ARGUMENT...` calls that module's `main`.

It is run by path, since RKNN's environment has no paritygate installed.
"""

import faulthandler
import gc
import importlib
import sys
import types
from pathlib import Path

if __name__ == "__main__":
    faulthandler.enable()
    gc.set_threshold(200_000)  # collecting during torch's and a model's imports costs a fifth of their time
    here = Path(__file__).parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here.resolve()]
    package = sys.modules["paritygate"] = types.ModuleType("paritygate")
    package.__path__ = [str(here.parents[2])]
    importlib.import_module(sys.argv[1]).main(*sys.argv[2:])
