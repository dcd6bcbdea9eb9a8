"""Twenty tiny models on three runtimes, with this paritygate and with that of an earlier commit.

python -m benchmarks.tiny [COMMIT]
"""

import shutil
import sys

from benchmarks.measuring import measured
from benchmarks.projects import ENVIRONMENT, WORK, run
from tests.project import ROOT, Project, targets, trained

MODELS = 20


def installed(commit: str) -> dict[str, str]:
    """The variables with which that commit's paritygate runs, beside this environment's packages."""
    source, site = WORK / "tiny-source", WORK / "tiny-site"
    for folder in source, site:
        shutil.rmtree(folder, ignore_errors=True)
    run(ROOT, "git", "archive", "--output", WORK / "tiny.tar", commit)
    shutil.unpack_archive(WORK / "tiny.tar", source, filter="data")
    options = ["--no-deps", "--no-build-isolation", "--offline", "--compile-bytecode", "--python", sys.executable]
    run(WORK, "uv", "pip", "install", *options, "--target", site, source)
    (site / "paritygate/__init__.py").touch()  # or this checkout's package would win over a namespace
    return {"PYTHONPATH": str(site), "PATH": f"{site / 'bin'}:{ENVIRONMENT['PATH']}"}


def seconds(name: str, env: dict[str, str]) -> float:
    import torch

    shutil.rmtree(WORK / name, ignore_errors=True)
    project = Project(WORK / name).create("Classifier", {})
    with project.params() as params:
        first = params["models"].pop("net")
        for number in range(MODELS):
            model, arguments = f"net{number}", {"classes": 10 + number}
            torch.save(trained("Classifier", **arguments).state_dict(), project / f"{model}.pt")
            params["models"][model] = first | {"checkpoint": f"{model}.pt", "build_args": arguments}
            own = targets("ncnn", "mnn", "rknn", model=model)
            params["targets"] |= {f"{model}-{backend}": target for backend, target in own.items()}
    if env:  # the earlier commit has no emulator, and no key to switch it off
        settings = (project / "params.yaml").read_text()
        (project / "params.yaml").write_text(settings.replace("tools: {emulate: false}\n", ""))
    measured(project.folder, "paritygate", "init", env=env)
    result = measured(project.folder, "paritygate", "build", "-j", "2", env=env)
    print(f"{name}: {result.seconds:.0f} s, {result.gigabytes:.2f} GB", flush=True)
    return result.seconds


def main(commit: str = "b8a4a99") -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    now, then = seconds("tiny-now", {}), seconds(f"tiny-{commit}", installed(commit))
    print(f"{now / then:.2f}× the time (at most 0.5×)")


if __name__ == "__main__":
    main(*sys.argv[1:])
