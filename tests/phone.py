"""Running a released bundle on the emulated Arm CPU as a user would on a phone: its own run.py, from a script."""

import json
import subprocess
from tempfile import TemporaryDirectory

import numpy as np

from paritygate.pipeline._support.process.workspace import outside_workspace
from paritygate.pipeline.places.emulator.environment import emulated_python
from paritygate.schemas.bundle import Runtime

SCRIPT = """
import json, os, sys, numpy as np
os.chdir(sys.argv[1]); sys.path.insert(0, ".")
import run
model, given = run.Model(json.load(open("model.json")), threads=1), np.load(sys.argv[2])
samples = zip(*(given[name] for name in given.files))
names = [port["name"] for port in model.spec["inputs"]]
np.save(sys.argv[3], [next(iter(model.run(dict(zip(names, one))).values())) for one in samples])
"""


def arm_python(runtime):
    with outside_workspace("test") as workspace:
        return emulated_python(runtime, "cortex-a76", workspace)


def on_a_phone(bundle, samples):
    """The first output for each tuple of inputs."""
    python = arm_python(Runtime(**json.loads((bundle / "model.json").read_text())["runtime"]))
    with TemporaryDirectory() as folder:
        np.savez(f"{folder}/in.npz", *(np.stack(column) for column in zip(*samples, strict=True)))
        command = [*python, "-Bc", SCRIPT, bundle.absolute(), f"{folder}/in.npz", f"{folder}/out.npy"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return np.load(f"{folder}/out.npy")
