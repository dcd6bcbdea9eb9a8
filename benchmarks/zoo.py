"""Runs twelve kinds of model through the real pipeline, and prints a model × target table.

make zoo [ZOO="--no-emulator NAME..."]
"""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

from benchmarks.projects import WORK, project, run
from paritygate.pipeline.report.text import describe_check
from paritygate.schemas import Verdict
from paritygate.schemas.records import Conversion
from tests.project import Project

MODELS = ["reid", "tagger", "yolact", "minilm", "yolo11n", "dinov2", "ocr_det", "ocr_rec", "resnet50"]
MODELS += ["yolo26n", "detr", "rtdetr"]
TARGETS = ["ncnn", "mnn", "rk3588"]
LOG = "repro.log"


def cell(folder: Path, model: str, target: str, log: str) -> str:
    step = folder / "artifacts" / model / "targets" / f"{model}-{target}"
    if not (step / "receipt.json").exists() or not (step / "verdict.json").exists():
        said = re.search(rf"✗ {model}-{target}: (.*(\n  .*)*)", log) or re.search(r"✗ (.*)", log)
        return f"**fails**: {' '.join(said[1].split()) if said else 'see ' + LOG}"
    verdict = Verdict.model_validate_json((step / "verdict.json").read_bytes())
    if not verdict.passed:
        checks = [
            check for one in verdict.runs for output in one.outputs for check in output.checks if not check.passed
        ]
        reasons = [cause.message for cause in verdict.causes] + [describe_check(check) for check in checks]
        return f"**blocked**: {(reasons or verdict.runs[0].problems)[0]}"
    if verdict.parts:
        return f"pass, {verdict.error:.2g}"
    conversion = Conversion.model_validate_json((step / "output/record.json").read_bytes())
    used = [name for name in conversion.repairs if name != "round_fp16_weights"]
    used += [f"route {conversion.route}"] if conversion.route != "simplified" else []
    return f"pass, {verdict.error:.2g}" + (f" ({', '.join(used)})" if used else "")


def print_table(folders: Iterable[Path], *command: str) -> None:
    """Runs `command` in each project, which is named after its model, and keeps what it printed."""
    print("| model | " + " | ".join(TARGETS) + " |\n|" + "---|" * (len(TARGETS) + 1))
    cells = []
    for folder in folders:
        log = run(folder, *command, check=False).stdout
        (folder / LOG).write_text(log, encoding="utf-8")
        row = [cell(folder, folder.name, target, log) for target in TARGETS]
        print(f"| {folder.name} | {' | '.join(row)} |", flush=True)
        cells += row
    print(f"\n{sum(text.startswith('pass') for text in cells)} of {len(cells)} pass at fp16.")


def without_emulator(name: str) -> Path:
    with Project(folder := project(name)).params() as params:
        params["tools"] = params.get("tools", {}) | {"emulate": False}
    return folder


def main(*arguments: str) -> None:
    models = [one for one in arguments if one != "--no-emulator"] or MODELS
    print_table(map(without_emulator if "--no-emulator" in arguments else project, models), "dvc", "repro", "-k")
    if "yolact" in models:
        log = (WORK / "yolact" / LOG).read_text(encoding="utf-8")
        print(f"With deformable convolution on ncnn: {cell(WORK / 'yolact', 'yolact-dcn', 'ncnn', log)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
