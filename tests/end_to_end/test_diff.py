"""`paritygate diff`, on real releases, and on copies whose manifests say something else."""

import json
import shutil
import subprocess

import pytest
import torch
from ruamel.yaml import YAML

from paritygate import UserError
from paritygate.pipeline.release.difference import diff_releases
from paritygate.pipeline.report.difference import describe_difference
from paritygate.schemas.difference import DiffLimits
from tests.project import ENVIRONMENT, ROOT, targets

RELEASE = "artifacts/net/release"


def edited(released, folder, **values):
    """A copy of the release, with each value put at its path in the manifest."""
    shutil.copytree(released / RELEASE, folder, dirs_exist_ok=True)
    manifest = json.loads((folder / "manifest.json").read_bytes())
    for path, value in values.items():
        *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
        held = manifest
        for key in parents:
            held = held[key]
        held[last] = value
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


LABELLED = {"class_names": {"logits": ["ant", "bee"]}, "targets.mnn.gate.runs.0.metrics.0.against": "labels"}


@pytest.mark.parametrize(
    ("path", "value", "kind"),
    [
        ("targets.ncnn.inputs.0.shape", [1, 3, 64, 64], "breaking_change"),
        ("targets.ncnn.inputs.0.pixels.mean", [0, 0, 0], "breaking_change"),
        ("targets.ncnn.inputs.0.pixels.color", "bgr", "breaking_change"),
        ("targets.mnn.outputs.0.runtime_name", "scores", "breaking_change"),
        ("targets.mnn.outputs.0.name", "scores", "breaking_change"),
        ("targets.mnn.inputs.0.dtype", "uint8", "breaking_change"),
        ("targets.rknn.platform", "rk3566", "breaking_change"),
        ("class_names.logits", ["bee", "ant"], "breaking_change"),
        ("targets.mnn.gate.error", 0.03, "regression"),
        ("targets.mnn.gate.runs.0.metrics.0.candidate", 0.95, "regression"),
        ("targets.ncnn.gate.runs.0.metrics.0.candidate", 0.97, None),  # one near-tie, and no labels
        ("targets.ncnn.gate.runs.0.metrics.0.candidate", 0.7, "regression"),
        ("targets.ncnn.inputs.0.pixels.resize.pad_value", 0, "same"),  # a stretch does not pad
        ("targets.ncnn.repairs", ["exact_gelu"], None),
        ("targets.ncnn.tools.ncnn", "2.0", None),
        ("targets.ncnn.quantization", {"method": "max", "keep_float": [], "samples": 8}, None),
        ("targets.ncnn.cost.multiply_adds", 1, None),
        ("checkpoint_sha256", "0" * 64, None),
    ],
)
def test_what_is_worse_and_what_breaks_an_application(released, tmp_path, path, value, kind):
    old, new = (
        edited(released, tmp_path / "old", **LABELLED),
        edited(released, tmp_path / "new", **LABELLED | {path: value}),
    )
    result = diff_releases(old, new, DiffLimits())
    assert {cause.kind for cause in result.causes} == {kind} - {None, "same"}
    assert ("→" in describe_difference(result)) == (kind != "same")
    assert diff_releases(old, new, DiffLimits(max_metric_drop=1, max_error_growth=1000, allow_breaking=True)).passed


def test_the_command_needs_no_project(released, project):
    old, new = (
        edited(released, project / "old"),
        edited(released, project / "new", **{"settings.checkpoint": "a|<b>.pt"}),
    )
    assert "no worse than before" in project.cli("diff", old, new).ok().out
    (new / "mnn/model.mnn").write_bytes(bytes(200_000))
    worse = project.cli("diff", old, new, "--markdown")
    assert worse.code == 1 and r"a\|\<b\>.pt" in worse.out and "--max-size-growth" in worse.out
    assert json.loads(project.cli("diff", old, new, "--json", "--max-size-growth", "99").ok().out)["passed"]
    wrong = project.cli("diff", old, "nowhere")
    assert wrong.code == 2 and "nowhere is not a release" in wrong.err


def test_a_release_that_passes_its_gates_but_answers_otherwise(released, built, capsys):
    weights = torch.load(built / "net.pt")
    torch.save({name: one.roll(1, 0) if "head" in name else one for name, one in weights.items()}, built / "net.pt")
    with built.params() as params:
        params["targets"] = targets("ncnn")
    built.release()
    assert capsys.readouterr().out.count('"logits": 0% agreement on 32 samples') == 2  # the graph, and the target
    assert not any(b"% agreement" in one for one in built.released().values())

    def compared(**given):
        allowed = DiffLimits(allow_breaking=True, max_metric_drop=1, min_agreement=given.get("least"))
        return diff_releases(released / RELEASE, built / RELEASE, allowed, samples=given.get("samples"))

    assert {cause.kind for cause in compared().causes} == {"other_answers"} and compared(least=0).passed
    for photo in sorted((built / "photos").iterdir())[5:]:
        photo.unlink()
    assert [(one.agreement, one.inputs) for one in compared(samples=built / "photos").answers["ncnn"]] == [
        (0, "5 samples")
    ]
    with pytest.raises(UserError, match="nowhere does not exist"):
        compared(samples=built / "nowhere")


def test_another_runtime_gives_the_same_answers(released, tmp_path):
    mnn = json.loads((released / RELEASE / "manifest.json").read_bytes())["targets"]["mnn"]
    swapped = edited(released, tmp_path, **{"targets.ncnn": mnn})
    result = diff_releases(released / RELEASE, swapped, DiffLimits(min_agreement=1), samples=released / "photos")
    (answers,) = result.answers["ncnn"]
    assert answers.agreement == 1 and 0 < answers.error < 0.01 and result.answers["mnn"][0].output is None
    assert "rknn were not compared: it runs only on a board" in result.notes[0]


def test_the_ready_workflow_compares_with_the_release_that_it_replaces(released, project, tmp_path):
    steps = YAML(typ="safe").load(ROOT / "docs/release-workflow.yml")["jobs"]["release"]["steps"]
    keep, compare = (step["run"] for step in steps if "RUNNER_TEMP" in step.get("run", ""))
    variables = ENVIRONMENT | {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}

    def step(script):
        return subprocess.run(["bash", "-e", "-c", script], cwd=project.folder, env=variables).returncode

    assert step(keep) == step(compare) == 0  # there is no release yet
    edited(released, project / RELEASE)
    assert step(keep) == step(compare) == 0
    edited(released, project / RELEASE, **{"targets.mnn.gate.error": 0.03})
    assert step(compare) == 1 and "1 figure is worse" in (tmp_path / "summary.md").read_text()
