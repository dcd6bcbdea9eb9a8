"""Wrong settings name the key and the fix."""

import json

import pytest

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.gate.limits import limits_of
from paritygate.pipeline.project.settings.load import load_params
from paritygate.schemas import Params
from paritygate.schemas.jobs import TargetGateJob
from tests.project import ROOT

SETTINGS = """\
models:
  net:
    checkpoint: net.pt
    calibration: photos
    inputs: {image: {shape: [1, 3, 8, 8], preprocess: {mean: 0.5}}}
    outputs: {a: {kind: classes}, b: }
targets:
  t: {model: net, backend: ncnn, precision: fp16}
"""


def plan(project, text):
    (project / "net.pt").write_bytes(b"\x80")
    (project / "photos").mkdir(exist_ok=True)
    (project / "params.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    project.stage("plan")
    return TargetGateJob.model_validate_json((project / "artifacts/_plan/gate_target/t.json").read_bytes())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mean:", "maen:", "preprocess.maen: unknown key. Did you mean `mean`?"),
        ("backend: ncnn", "backend: nccn", "targets.t.backend: there is no backend `nccn`. Did you mean `ncnn`?"),
        ("backend: ncnn", "backend: rknn", "targets.t.platform: rknn needs the chip"),
        ("ncnn, precision: fp16", "rknn, precision: fp32, platform: rk3588", "rknn has no fp32"),
        ("ncnn,", "rknn, platform: rv1106,", "rv1106 has no fp16"),
        ("model: net", "model: nett", "Did you mean `net`?"),
        ("  t:", "  7:", "a name starts with a letter"),
        ("mean: 0.5", "mean: [1, 2]", "preprocess.mean: give one value, or one for each of the 3 channels"),
        ("8, 8]", "h, 8]", "models.net.sizes: the shapes have dynamic dimensions"),
        ("classes}", "classes, keypoints: [17, 3]}", "outputs.a.keypoints: applies only to detections"),
        ("classes}", "detections, keypoints: [3, 17]}", "as in keypoints: [17, 3]"),
        ("classes}", "detections, masks: a}", "outputs.a.masks: there is no other output `a`"),
        ("fp16}", "fp16, gate: {outputs: {c: {}}}}", "gate.outputs.c: there is no such output"),
        ("fp16}", "fp16, gate: {min_cosine: 99}}", "gate.min_cosine: 99 is not valid"),
        ("    calibration: photos\n", "", "models.net.calibration: this key is required"),
        ("checkpoint: ", "checkpoint:\xa0", "Line 3 has a no-break space"),
        ("net.pt", "absent.pt", "models.net.checkpoint: absent.pt does not exist"),
        ("    checkpoint", "\tcheckpoint", "line 3"),
        ("targets:", "x: " + "[" * 500 + "]" * 500 + "\ntargets:", "32 levels of nesting"),
    ],
)
def test_the_key_and_the_fix_are_named(project, old, new, message):
    with pytest.raises(UserError) as raised:
        plan(project, SETTINGS.replace(old, new))
    assert message in str(raised.value)


def test_a_file_saved_on_windows_gives_the_same_plan(project):
    assert plan(project, "\ufeff" + SETTINGS.replace("\n", "\r\n")) == plan(project, SETTINGS)
    with pytest.raises(UserError, match="not UTF-8"):
        plan(project, SETTINGS.encode("utf-16"))


def test_limits_merge_field_by_field(project):
    text = SETTINGS.replace(
        "    outputs", "    gates: {fp16: {max_error: 0.2, outputs: {a: {min_cosine: 0.5}}}}\n    outputs"
    )
    text = text.replace("precision: fp16}", "precision: fp16, gate: {outputs: {b: {max_error: 0.3}}}}")
    limits = plan(project, text + "gates: {fp16: {min_cosine: 0.9, max_error: 0.1}}\n").limits
    merged = [(one["min_cosine"], one["max_error"]) for one in (limits_of(limits, name) for name in "ab")]
    assert merged == [(0.5, 0.2), (0.9, 0.3)] and limits.max_slice_error == 0.15


@pytest.mark.parametrize(
    ("own", "template"),
    [
        ("dvc.yaml", "project/stages.yaml"),
        ("params.yaml", "example/params.yaml"),
        ("examples/dvc.yaml", "example/stages.yaml"),
        ("artifacts/README.md", "project/artifacts.md"),
    ],
)
def test_the_checkout_is_what_init_writes(own, template):
    assert (ROOT / own).read_text() == (ROOT / "pipeline/project/templates" / template).read_text()


def test_the_committed_schema_is_current():
    assert json.loads((ROOT / ".paritygate/params.schema.json").read_text()) == Params.model_json_schema()


def test_a_tilde_is_the_home_folder_but_where_dvc_reads_the_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    model = {"checkpoint": "a.pt", "calibration": "photos", "inputs": {"x": {"shape": [1]}}, "validation": "~/val"}
    model |= {"build": "~/net.py:Net", "outputs": {"y": {"labels": "~/l.csv", "names": ["~"]}}}
    (path := tmp_path / "params.yaml").write_text(json.dumps({"models": {"net": model}, "targets": {}}))
    read = load_params(path).models["net"]
    assert (read.validation, read.build) == ("/home/me/val", "/home/me/net.py:Net")
    assert (read.outputs["y"].labels, read.outputs["y"].names) == ("/home/me/l.csv", ["~"])
    path.write_text(path.read_text().replace("photos", "~/photos"))
    with pytest.raises(UserError, match=r"calibration: DVC .* Write /home/me/photos"):
        load_params(path)
