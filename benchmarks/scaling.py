"""Time and memory with ten times the samples, and with ten times the models and targets."""

import shutil

from benchmarks.measuring import measured
from benchmarks.projects import WORK, run
from paritygate.pipeline.project.example import write_photos
from tests.project import Project, image_input, targets


def small_project(name: str, network: str, chosen: dict, **settings) -> Project:
    shutil.rmtree(WORK / name, ignore_errors=True)
    project = Project(WORK / name).create(network, chosen, **settings)
    run(project.folder, "paritygate", "init")
    return project


def with_samples(count: int) -> Project:
    """A segmenter, so that the outputs are as large as the images."""
    project = small_project(
        "samples", "Segmenter", targets("ncnn", "mnn"), inputs=image_input((1, 3, 160, 160)), max_samples=count
    )
    write_photos(project / "photos", count // 32 + 1)
    return project


def with_models(count: int) -> Project:
    project = small_project("models", "Classifier", {})
    with project.params() as params:
        params["models"] = {f"net{number}": params["models"]["net"] for number in range(count)}
        for model in params["models"]:
            params["targets"] |= {f"{model}-{name}": one for name, one in targets("ncnn", "mnn", model=model).items()}
    return project


def compare(what: str, make, counts: tuple[int, int], *command: str) -> None:
    cold, again = [], []
    for count in counts:
        folder = make(count).folder
        cold.append(measured(folder, *command))
        again.append(measured(folder, *command))
    for name, (few, many) in {"cold": cold, "unchanged": again}.items():
        time = f"{few.seconds:.1f} → {many.seconds:.1f} s ({many.seconds / few.seconds:.1f}×)"
        memory = f"{few.gigabytes:.2f} → {many.gigabytes:.2f} GB ({many.gigabytes / few.gigabytes:.2f}×)"
        print(f"{counts[0]} → {counts[1]} {what}, {' '.join(command)}, {name}: {time}, {memory}", flush=True)


if __name__ == "__main__":
    compare("samples", with_samples, (200, 2000), "dvc", "repro")
    compare("models", with_models, (1, 10), "dvc", "repro")
    compare("models", with_models, (1, 10), "paritygate", "build", "-j", "2")
