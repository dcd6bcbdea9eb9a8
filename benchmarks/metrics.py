"""The task metrics of three pretrained models on three runtimes, and what a wrong recipe is diagnosed as.

ResNet-18 needs the measuring photos beside the checkout, whose names start with their classes' WordNet ids.
`python -m benchmarks.metrics [resnet18] [detr] [ocr_rec]`
"""

import sys
from pathlib import Path

from benchmarks.projects import project, resnet_project, run
from paritygate.pipeline.project.example import write_class_names
from paritygate.pipeline.report.text import describe_metric
from paritygate.schemas import Manifest
from tests.project import targets


def labelled_resnet() -> Path:
    made = resnet_project("resnet18", "resnet18-labelled", 200, targets("ncnn", "mnn", "rknn"))
    write_class_names(made / "classes.txt")
    rows = (f"{photo.name},{photo.name[:9]}\n" for photo in sorted((made / "photos").iterdir()))
    (made / "labels.csv").write_text("file,label\n" + "".join(rows))
    run(made.folder, "paritygate", "init")
    with made.params() as params:
        params["models"]["net"]["outputs"]["logits"] |= {"labels": "labels.csv", "names": "classes.txt"}
        params["gates"] = {"export": {"min_metric": 0.7}, "fp16": {"max_metric_drop": 0.02}}
    for wrong in {"mean": 0, "std": 1, "color": "bgr"}, {"divide": 1}:
        with made.params() as params:
            right = (image := params["models"]["net"]["inputs"]["image"])["preprocess"]
            image["preprocess"] = right | wrong
        run(made.folder, "dvc", "repro", "gate_export", check=False)
        print(f"With {wrong}:", *(f"{cause.message} {cause.fix}" for cause in made.verdict("export").causes))
        with made.params() as params:
            params["models"]["net"]["inputs"]["image"]["preprocess"] = right
    return made.folder


def main(models: list[str]) -> None:
    for model in models:
        folder = labelled_resnet() if model == "resnet18" else project(model)
        (folder / "repro.log").write_text(run(folder, "dvc", "repro").stdout, encoding="utf-8")
        manifest = Manifest.model_validate_json(next(folder.glob("artifacts/*/release/manifest.json")).read_bytes())
        for target in manifest.targets.values():
            print(f"| {model} | {target.backend} | {describe_metric(target.gate.metrics[0])} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["resnet18", "detr", "ocr_rec"])
