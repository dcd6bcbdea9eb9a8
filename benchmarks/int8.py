"""int8 on real models: plain, then tuned where it fails.

python -m benchmarks.int8 [resnet18] [resnet50] [detector] [yolo11n] [strict] [minilm] [methods]
"""

import contextlib
import sys

import numpy as np

from benchmarks.measuring import measured
from benchmarks.projects import project, resnet_project, run
from paritygate.pipeline._support.arrays import select
from paritygate.pipeline.backends import BACKENDS, backend_named
from paritygate.pipeline.project.stored import stored_graphs, stored_target
from paritygate.pipeline.project.workspaces import stage_workspace
from paritygate.pipeline.workflows.convert.target import rebuild
from paritygate.schemas import Verdict
from tests.project import Project, targets


def outcome(made: Project, model: str, target: str) -> tuple[bool, str]:
    printed = run(made.folder, "dvc", "repro", f"gate_target@{target}", check=False).stdout
    step = made / f"artifacts/{model}/targets/{target}"
    if not (step / "receipt.json").exists():
        return False, printed[printed.find("✗") :].splitlines()[0]
    verdict = Verdict.model_validate_json((step / "verdict.json").read_bytes())
    size = sum(file.stat().st_size for file in (step / "output").glob("model.*"))
    share = size / (made / f"artifacts/{model}/simplify/output/model.onnx").stat().st_size
    kept = [f"{output.exact_agreement:.1%} of decisions kept" for output in verdict.runs[0].outputs]
    said = "passes" if verdict.passed else f"fails ({verdict.causes[0].kind})"
    return verdict.passed, ", ".join([said, f"error {verdict.error}", *kept, f"{share:.0%} of fp32's size"])


def report(made: Project, model: str, chosen: dict, tune: bool = True, budget: int = 240) -> None:
    with made.params() as params:
        params["targets"] = chosen
    run(made.folder, "paritygate", "init")
    for target in chosen:
        passed, figures = outcome(made, model, target)
        print(f"  {target}: {figures}", flush=True)
        if tune and not passed and "options" not in chosen[target]:
            tuning = measured(made.folder, "paritygate", "tune", target, "--budget", str(budget), check=False)
            (made / f"tune-{target}.log").write_text(tuning.printed)
            said = [line for line in tuning.printed.splitlines() if line.startswith(("✓ ", "✗ "))][-1]
            print(f"    tune, {tuning.seconds:.0f} s: {said}\n    then {outcome(made, model, target)[1]}", flush=True)


def confident_kept(made: Project, model: str) -> float:
    with contextlib.chdir(made.folder):
        graphs, target = stored_graphs(model), stored_target("rknn")
        exported, done = graphs.model, target.record
        with (
            stage_workspace("benchmark") as workspace,
            rebuild(target.job, graphs, done, "int8", workspace) as session,
        ):
            got = session.run_all(exported.samples.stored, done.gate_samples, "Running it")
            pairs = zip(select(exported.reference, done.gate_samples), got, strict=True)
            scores = np.array([[one["detections"][0, 4:] > 0.25 for one in pair] for pair in pairs])
    return scores[:, 1][scores[:, 0]].mean()


def main(names: list[str]) -> None:
    everywhere = targets(*BACKENDS, precision="int8")
    for name in names:
        print(name)
        if name.startswith("resnet"):
            report(
                resnet_project(name, f"int8-{name}", 200), "net", everywhere, budget=240 if name == "resnet18" else 600
            )
        elif name in ("detector", "yolo11n"):
            plain = targets("rknn", precision="int8", model=name)["rknn"]
            chosen = {"auto_hybrid": plain | {"options": {"auto_hybrid": True}}, "rknn": plain}
            report(made := Project(project(f"int8-{name}", name)), name, chosen)
            print(f"    {confident_kept(made, name):.1%} of the reference's confident detections are kept")
        elif name == "strict":  # ResNet-18 passes as it is, so a tighter limit gives `tune` something to do
            chosen = targets("ncnn", "mnn", precision="int8", gate={"max_error": 0.1})
            report(resnet_project("resnet18", "int8-strict", 200), "net", chosen)
        elif name == "minilm":
            chosen = targets(*BACKENDS, precision="int8", model="minilm")
            report(Project(project("int8-minilm", "minilm")), "minilm", chosen)
        else:
            chosen = {
                f"{backend}-{method}": target | {"quantize": {"method": method}}
                for backend, target in everywhere.items()
                for method in backend_named(backend).methods
                if method != "mmse"
            }
            chosen |= {
                f"mnn-{kind}": everywhere["mnn"] | {"precision": kind} for kind in ("int8-weights", "int4-weights")
            }
            report(resnet_project("resnet18", "int8-methods", 200), "net", chosen, tune=False)


if __name__ == "__main__":
    main(sys.argv[1:] or ["resnet18", "resnet50", "strict", "detector", "minilm"])
