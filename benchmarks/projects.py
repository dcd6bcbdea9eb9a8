"""Making and running projects for the benchmarks, outside the checkout."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from paritygate.pipeline._support.arrays import evenly
from paritygate.pipeline._support.process.spawn import OFFLINE
from paritygate.pipeline.project.example import write_photos
from tests.project import ROOT, SHARED, Project, image_input

os.environ.update(OFFLINE)
WORK = Path(os.environ.get("PARITYGATE_BENCHMARKS", Path(tempfile.gettempdir()) / "paritygate-benchmarks"))
_HELPERS = [ROOT / "examples", ROOT / "benchmarks/zoo_models", ROOT / "benchmarks/int8_models", ROOT / ".venv-zoo"]
_INIT = {  # the examples that have no params.yaml
    "reranker": ["reranker", "--calibration", "pairs.txt"],
    "smollm": ["smollm", "--calibration", "prompts.txt"],
}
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


def project(name: str, template: str | None = None, *arguments: str) -> Path:
    """A copy of an example or zoo model, with its inputs. It is kept, so a second run redoes only what changed."""
    folder = WORK / name
    source = next(path for base in _HELPERS if (path := base / (template or name)).is_dir())
    shutil.copytree(source, folder, dirs_exist_ok=True)
    if not (folder / ".dvc").exists():
        run(folder, sys.executable, "make_inputs.py", *arguments)
        run(folder, "paritygate", "init", *_INIT.get(name, ()))
        if name == "reranker":  # `init` leaves RKNN's target as a comment
            (path := folder / "params.yaml").write_text(path.read_text().replace(f"  # {name}-", f"  {name}-"))
    return folder


def resnet_project(network: str, name: str, photos: int, chosen: dict | None = None) -> Project:
    """A pretrained ResNet as the model `net`, on the measuring photos if they are beside the checkout."""
    from huggingface_hub import hf_hub_download

    shutil.rmtree(WORK / name, ignore_errors=True)
    made = Project(WORK / name)
    shutil.copyfile(hf_hub_download(f"timm/{network}.a1_in1k", "model.safetensors"), made / "net.safetensors")
    if (SHARED / "photos").is_dir():
        (made / "photos").mkdir()
        for photo in evenly(sorted((SHARED / "photos").glob("*.jpg")), photos):
            shutil.copy(photo, made / "photos")
    else:
        write_photos(made / "photos", max(photos // 32, 1))
    model = {"checkpoint": "net.safetensors", "build": "timm:create_model", "build_args": {"model_name": network}}
    model |= {
        "calibration": "photos",
        "inputs": image_input((1, 3, 224, 224)),
        "outputs": {"logits": {"kind": "classes"}},
    }
    made.write_params({"models": {"net": model}, "targets": chosen or {}})
    return made
