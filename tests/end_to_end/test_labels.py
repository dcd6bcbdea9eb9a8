"""Labels in a project: they are tracked, they block and name a wrong recipe, and the release carries what they say."""

import json

import numpy as np
import pytest
import torch
from torch import nn

import paritygate
from paritygate.pipeline._support.arrays import read_samples
from paritygate.pipeline._support.errors import GateError, UserError
from tests.project import targets

NAMES = ["<b>ant</b>", 'bee "2" */', *"cdefghi", "Zoë"]
GATES = {"plan", "gate_export@net", "gate_simplify@net", "gate_target@ncnn", "release@net"}


def write_labels(project, wrong=0):
    """The reference's own answers, but for the first few."""
    outputs = read_samples(project / "artifacts/net/export/output/reference.bin")
    rows = [f"{at:02}.png,{(one['logits'].argmax() + (at < wrong)) % 10}\n" for at, one in enumerate(outputs)]
    (project / "labels.csv").write_text("file,label\n" + "".join(rows))


@pytest.fixture
def labelled(built):
    write_labels(built, wrong=4)
    with built.params() as params:
        params["models"]["net"]["outputs"]["logits"] |= {"labels": "labels.csv", "names": NAMES}
        params["targets"] = targets("ncnn", gate={"min_metric": 0.8, "max_metric_drop": 0.02})
    return built


def test_a_release_states_its_metric_and_new_labels_rerun_only_the_gates(labelled):
    first = labelled.repro().ok()
    assert (
        first.stages == GATES and "top-1 0.875, top-5" in first.text and "too few to show a drop of 0.02" in first.text
    )
    assert "Against the release that it replaces" in first.text and "target mnn: mnn fp16 → -" in first.text
    manifest, release = labelled.manifest(), labelled / "artifacts/net/release"
    (metric,) = manifest.targets["ncnn"].gate.metrics
    assert (metric.reference, metric.candidate, metric.samples, metric.examples) == (0.875, 0.875, 32, [])
    assert manifest.class_names == json.loads((release / "ncnn/model.json").read_bytes())["names"] == {"logits": NAMES}
    assert "| top-1 | 0.875 (top-5" in (release / "README.md").read_text()
    page = (labelled / "artifacts/report.html").read_text()
    assert "<small>label</small>" in page and "<b>ant" not in page
    (labelled / "names.c").write_text('#include <stdio.h>\n#include "model.h"\nint main() { puts(ncnn_names_0[1]); }')
    labelled.run("gcc", "-I", release / "ncnn", "names.c", "-o", "names").ok()
    assert labelled.run("./names").out == NAMES[1] + "\n"
    assert labelled.repro().ok().stages == {"plan"}

    write_labels(labelled, wrong=5)
    assert "labels.csv" in labelled.cli("verify", release, "--current", "--target", "ncnn").text
    second = labelled.repro().ok()
    assert second.stages == GATES and "0.875 → 0.844  ✗ past --max-metric-drop" in second.text


def test_no_gate_or_release_is_made_with_other_labels_than_todays(labelled):
    labelled.release()
    write_labels(labelled, wrong=20)
    with pytest.raises(GateError, match=r"labels.csv has changed"):
        labelled.stage("release", "net")
    labelled.stage("gate_export", "net")  # as if the file had been edited after `plan`
    with pytest.raises(GateError, match="out of date"):
        labelled.stage("release", "net")
    labelled.stage("plan")
    with pytest.raises(GateError, match="out of date"):
        labelled.stage("gate_target", "ncnn")


def test_a_wrong_recipe_is_named_with_the_one_that_scores_well(labelled):
    with labelled.params() as params:
        params["models"]["net"]["inputs"]["image"]["preprocess"] = {"color": "bgr", "mean": 0.5, "std": 0.5}
    labelled.export()
    with pytest.raises(GateError):
        labelled.target("ncnn")
    (cause,) = labelled.verdict("ncnn").causes
    assert cause.kind == "preprocess" and "it scores 0.875" in cause.message
    assert cause.fix.endswith("mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225], color: rgb.")


def test_a_function_of_the_users_own_and_what_it_reads(labelled):
    code = "def sure(outputs, samples, labels):\n    assert labels == 'labels.csv' and len(samples) == len(outputs)\n"
    (labelled / "own.py").write_text(code + "    return float(open('answer.txt').read())\n")
    (labelled / "answer.txt").write_text("0.9")
    with labelled.params() as params:
        params["models"]["net"]["outputs"]["logits"]["metric"] = "own.py:sure"
    manifest = labelled.release()
    assert [(one.name, one.candidate) for one in manifest.targets["ncnn"].gate.metrics] == [("sure", 0.9)]
    assert "own.py" in manifest.sources and "answer.txt" not in manifest.sources
    (labelled / "answer.txt").write_text("90")
    with pytest.raises(GateError, match=r"answer.txt has changed"):
        labelled.stage("release", "net")
    with pytest.raises(UserError, match=r"own.py:sure gave 90. Return a number from 0 to 1"):
        labelled.stage("gate_export", "net")


def test_check_names_what_has_no_partner(labelled):
    (labelled / "labels.csv").write_text((labelled / "labels.csv").read_text().replace("03.png", "gone.png"))
    said = labelled.cli("check").ok().out
    assert "1 of 32 samples: photos/03.png" in said and "no sample: gone.png" in said
    (labelled / "labels.csv").unlink()
    assert "outputs.logits.labels: labels.csv does not exist" in labelled.cli("check").err


def test_labels_in_memory(tmp_path):
    torch.manual_seed(0)
    model, samples = nn.Linear(8, 3).eval(), list(torch.randn(20, 1, 8))
    labels = np.array(["ant", "bee", "cat"])[[int(model(one).argmax()) for one in samples]].tolist()
    outputs = {"logits": {"kind": "classes", "labels": labels}}
    result = paritygate.convert(model, samples, "mnn", "fp32", tmp_path, outputs=outputs, gate={"min_metric": 1})
    assert result.passed and result.manifest.class_names == {}, result
