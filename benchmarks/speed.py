"""The example against the plain script, in turns, in one run, with and without the Arm emulator.

python -m benchmarks.speed [ROUNDS] [--memory]

Sampling the memory takes CPU time from a build that uses every core, so the times are taken without it.
"""

import shutil
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import measuring
from benchmarks.projects import WORK, run
from paritygate.pipeline.backends.rknn.environment import rknn_python
from paritygate.pipeline.places.emulator.results import SIZE_VARIABLE
from paritygate.schemas.params import Tools

AIMS = {"cold dvc repro": 1.1, "cold build -j 2": 0.85, "nothing changed": 0.1, "one threshold changed": 0.3}
AIMS |= {"cold dvc repro, emulated": 2.2, "cold build -j 2, emulated": 1.8}
EMULATED = {
    "cold dvc repro, emulated": ["dvc", "repro"],
    "cold build -j 2, emulated": ["paritygate", "build", "-j", "2"],
}


def copy_of(example: Path, name: str, emulate: bool = False) -> Path:
    shutil.rmtree(WORK / name, ignore_errors=True)
    folder = shutil.copytree(example, WORK / name)
    with (folder / "params.yaml").open("a") as settings:
        settings.write("" if emulate else "tools: {emulate: false}\n")
    return folder


def main(*arguments: str) -> None:
    rounds, memory = next((int(one) for one in arguments if one.isdigit()), 3), "--memory" in arguments
    measured = partial(measuring.measured, memory=memory)
    shutil.rmtree(example := WORK / "speed", ignore_errors=True)
    example.mkdir(parents=True)
    run(example, "paritygate", "init", "--example")
    run(example, "dvc", "repro", "examples/dvc.yaml")
    results, script = defaultdict(list), [sys.executable, Path(__file__).with_name("baseline.py"), rknn_python(Tools())]
    run(copy_of(example, "speed-again", emulate=True), "paritygate", "build")  # this fills the caches
    for _ in range(rounds):
        results["script"].append(measured(copy_of(example, "speed-script"), *script))
        results["cold build -j 2"].append(measured(copy_of(example, "speed-build"), "paritygate", "build", "-j", "2"))
        results["cold dvc repro"].append(measured(folder := copy_of(example, "speed-repro"), "dvc", "repro"))
        results["nothing changed"].append(measured(folder, "dvc", "repro"))
        settings = (folder / "params.yaml").read_text()
        (folder / "params.yaml").write_text(
            settings.replace("ncnn, precision", "ncnn, gate: {max_error: 0.03}, precision")
        )
        results["one threshold changed"].append(measured(folder, "dvc", "repro"))
        for name, command in EMULATED.items():
            folder = copy_of(example, "speed-emulated", emulate=True)
            results[name].append(measured(folder, *command, env={SIZE_VARIABLE: "0"}))
        results["the same, emulated before"].append(measured(copy_of(example, "speed-again", emulate=True), *command))
    figures = {name: median(one.gigabytes if memory else one.seconds for one in runs) for name, runs in results.items()}
    print(f"Medians of {rounds}.")
    for name, figure in figures.items():
        aim = f" (at most {AIMS[name]}×)" if name in AIMS and not memory else ""
        print(f"{name:28}{figure:6.2f} {'GB' if memory else 's'}  {figure / figures['script']:.2f}×{aim}")


if __name__ == "__main__":
    main(*sys.argv[1:])
