"""A real project in a temporary folder, driven as a user would drive it."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from ruamel.yaml import YAML

from paritygate.pipeline._support.errors import GateError
from paritygate.pipeline._support.process.spawn import OFFLINE
from paritygate.pipeline.project.example import write_photos
from paritygate.schemas import Manifest, Verdict
from paritygate.stages._running import run_stage

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
ENVIRONMENT = os.environ | OFFLINE | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
ENVIRONMENT |= {"DVC_NO_ANALYTICS": "1", "PARITYGATE_THREADS": "1", "OMP_NUM_THREADS": "1"}
ENVIRONMENT |= {"SHELL": "/bin/sh"}  # as in a container; unlike bash, Debian's sh stays between DVC and a stage
COMPILER = {"CXX": shutil.which("c++") or "c++"}
ENVIRONMENT |= {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


def image_input(shape=(1, 3, 32, 32), **recipe):
    return {"image": {"shape": list(shape), "preprocess": {"mean": MEAN, "std": STD} | recipe}}


def targets(*backends, precision="fp16", **settings):
    """One target of the model `net` for each backend, named after it."""
    chip = {"rknn": {"platform": "rk3588"}}
    return {
        name: {"model": "net", "backend": name, "precision": precision, **chip.get(name, {}), **settings}
        for name in backends
    }


@cache
def pictures():
    with TemporaryDirectory() as folder:
        write_photos(Path(folder), repeats=2)
        return [Image.open(file).resize((80, 60)) for file in sorted(Path(folder).glob("*.jpg"))]


def trained(name, nhwc=False, **arguments):
    """A network of tests/models.py whose BatchNorm layers have seen the photos."""
    import torch

    from tests import models

    torch.manual_seed(0)
    network = getattr(models, name)(**arguments)
    norms = [layer for layer in network.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for layer in norms:
        layer.momentum = None
    if norms:
        batch = torch.tensor((np.stack([one.resize((32, 32)) for one in pictures()]) / 255 - MEAN) / STD).float()
        with torch.no_grad():
            network(batch if nhwc else batch.permute(0, 3, 1, 2))
    return network.eval()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def stages(self):
        return set(re.findall(r"Running stage '(.*?)'", self.text))

    def ok(self):
        assert self.code == 0, self.text
        return self


class Project:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def __truediv__(self, name):
        return self.folder / name

    def create(self, network, chosen, inputs=None, photos=32, **settings):
        import torch

        weights = trained(network, nhwc=network == "Tagger", **settings.get("build_args", {}))
        torch.save(weights.state_dict(), self / "net.pt")
        shutil.copyfile(Path(__file__).with_name("models.py"), self / "model.py")
        (self / "photos").mkdir()
        for number, picture in enumerate(pictures()[:: 64 // photos]):
            picture.save(self / f"photos/{number:02}.png")
        model = {"checkpoint": "net.pt", "build": f"model.py:{network}", "calibration": "photos"}
        model |= {"inputs": inputs or image_input()} | settings
        self.write_params({"version": 1, "models": {"net": model}, "targets": chosen})
        return self

    def create_on_arrays(self, network, chosen, shape, **settings):
        np.save(self / "values.npy", np.random.default_rng(0).normal(size=(12, *shape[1:])))
        return self.create(network, chosen, {"values": {"shape": shape}}, calibration="values.npy", **settings)

    def create_bert(self, chosen, network="Bert"):
        random, lengths = np.random.default_rng(0), np.arange(24)[:, None] % 9 + 3
        mask = np.arange(12) < lengths
        ids, types = random.integers(1, 50, mask.shape) * mask, (np.arange(12) >= lengths // 2) & mask
        np.savez(self / "tokens.npz", ids=ids, mask=mask.astype(int), types=types.astype(int))
        inputs = {name: {"shape": [1, 12], "dtype": "int64"} for name in ("ids", "mask", "types")}
        return self.create(network, chosen, inputs, calibration="tokens.npz", outputs={"text": {"kind": "embedding"}})

    def create_looping(self, network, chosen, inputs, calibration, **settings):
        """A network of tests/looping.py. `inputs` holds shapes or settings."""
        import torch

        from tests import looping

        torch.manual_seed(0)
        torch.save(getattr(looping, network)().state_dict(), self / "net.pt")
        shutil.copyfile(looping.__file__, self / "model.py")
        model = {"checkpoint": "net.pt", "build": f"model.py:{network}", "calibration": calibration}
        model["inputs"] = {name: one if isinstance(one, dict) else {"shape": one} for name, one in inputs.items()}
        self.write_params({"models": {"net": model | settings}, "targets": chosen})
        return self

    def write_params(self, params):
        """The emulator adds seconds to each target, so only the tests of it switch it on."""
        params = params | {"tools": {"emulate": False} | params.get("tools", {})}
        writer = YAML(typ="safe")
        writer.sort_base_mapping_type_on_output = False
        writer.dump(json.loads(json.dumps(params)), self / "params.yaml")

    @contextlib.contextmanager
    def params(self):
        params = YAML(typ="safe").load(self / "params.yaml")
        yield params
        self.write_params(params)

    def copy(self, folder):
        shutil.copytree(self.folder, folder, symlinks=True, dirs_exist_ok=True)
        return Project(folder)

    def environment(self, fault=None):
        """`fault` is Python that runs at the start of every stage, with STAGE and KEY set."""
        if not fault:
            return ENVIRONMENT
        program = self.folder.with_name(f"{self.folder.name}-bin") / "paritygate-stage"
        program.parent.mkdir(exist_ok=True)
        head = f"#!{sys.executable}\nimport sys\nsys.path.append({str(ROOT)!r})\nSTAGE, KEY = (*sys.argv[1:], '')[:2]\n"
        program.write_text(
            f"{head}{textwrap.dedent(fault)}\nfrom paritygate.stages.main import main\nmain(fork=False)\n"
        )
        program.chmod(0o755)
        return ENVIRONMENT | {"PATH": f"{program.parent}{os.pathsep}{ENVIRONMENT['PATH']}"}

    def run(self, *command, fault=None, env=None):
        environment = self.environment(fault) | (env or {})
        done = subprocess.run(list(map(str, command)), cwd=self.folder, env=environment, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        return Result(done.returncode, done.stdout, done.stderr)

    def cli(self, *arguments, **options):
        return self.run("paritygate", *arguments, **options)

    def repro(self, *arguments, **options):
        if not (self / ".dvc").exists():
            self.cli("init").ok()
        return self.run("dvc", "repro", *arguments, **options)

    def stage(self, name, *key):
        """One stage in this process, which spares DVC's start where the test is not about DVC."""
        with contextlib.chdir(self.folder):
            run_stage(name, *key)

    def export(self):
        self.stage("plan")
        for name in "calibrate", "export", "gate_export", "simplify", "gate_simplify":
            self.stage(name, "net")
        return self

    def target(self, name):
        for stage in "convert", "gate_target":
            self.stage(stage, name)
        verdict = self.verdict(name)
        assert not [one for one in verdict.warnings if "fails its check" in one and "its tail has" not in one]
        return verdict

    def blocked(self, name):
        with contextlib.suppress(GateError):
            self.target(name)
        assert not self.verdict(name).passed
        return self.verdict(name)

    def release(self):
        self.export()
        for name in YAML(typ="safe").load(self / "params.yaml")["targets"]:
            self.target(name)
        self.stage("release", "net")
        return self.manifest()

    def verdict(self, step):
        folder = step if step in ("export", "simplify") else f"targets/{step}"
        return Verdict.model_validate_json((self / f"artifacts/net/{folder}/verdict.json").read_bytes())

    def manifest(self):
        return Manifest.model_validate_json((self / "artifacts/net/release/manifest.json").read_bytes())

    def released(self):
        folder = self / "artifacts/net/release"
        return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
