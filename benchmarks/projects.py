"""Making and running projects for the benchmarks, outside the checkout."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from paritygate.pipeline.process.spawn import OFFLINE

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
WORK = Path(os.environ.get("PARITYGATE_BENCHMARKS", Path(tempfile.gettempdir()) / "paritygate-benchmarks"))
_HELPERS = [ROOT / "examples", ROOT / "benchmarks/zoo_models", ROOT / ".venv-zoo"]
ENVIRONMENT = (
    os.environ
    | OFFLINE
    | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(map(str, _HELPERS)),
        "YOLO_CONFIG_DIR": str(WORK),
    }
)


def run(folder: Path, *command: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        command, cwd=folder, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if check and done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed in {folder}:\n{done.stdout[-3000:]}")
    return done


def project(name: str, template: str | None = None) -> Path:
    """A copy of an example or zoo model, with its inputs. It is kept, so a second run redoes only what changed."""
    folder = WORK / name
    source = next(path for base in _HELPERS if (path := base / (template or name)).is_dir())
    shutil.copytree(source, folder, dirs_exist_ok=True)
    if not (folder / ".dvc").exists():
        run(folder, sys.executable, "make_inputs.py")
        run(folder, "paritygate", "init")
    return folder
