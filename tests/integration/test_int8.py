"""Quantising on the real runtimes, and `tune`."""

import contextlib

import numpy as np
import pytest

from paritygate.pipeline._support.errors import GateError, UserError
from tests import faults
from tests.project import targets


def test_int8_on_all_three_runtimes(project):
    chosen = targets("ncnn", "mnn", "rknn", precision="int8")
    chosen["rv1106"] = chosen["rknn"] | {"platform": "rv1106"}
    chosen["weights"] = chosen["mnn"] | {"precision": "int8-weights"}
    for name in "ncnn", "mnn":
        chosen[f"{name}-kept"] = chosen[name] | {"quantize": {"keep_float": ["/head/Gemm"]}}
    manifest, files = project.create("Classifier", chosen, photos=64).release(), project.released()
    for name in "ncnn", "mnn", "rknn", "rv1106":
        gate = manifest.targets[name].gate
        assert 0.005 < gate.error < 0.4 and "quantised on 32 samples, gated on the other 32" in gate.notes[0]
        assert [run.name for run in gate.runs][:2] == ["model", "float_build"]
    share = {name: target.cost.int8_share for name, target in manifest.targets.items()}
    assert share["rknn"] > 0.5 and share["rv1106"] == 1 and share["weights"] == 0
    assert 0 < share["ncnn-kept"] < share["ncnn"] < 1 and 0 < share["mnn-kept"] < share["mnn"] < 1
    assert any("saves only disk" in note for note in manifest.targets["weights"].gate.notes)
    assert manifest.targets["rknn"].cost.work_against_float and not manifest.targets["rv1106"].cost.work_against_float
    assert files["ncnn/model.param"].count(b" 18=2") == files["ncnn-kept/model.param"].count(b" 18=2") + 1
    assert [manifest.targets[name].runtime.options["memory"] for name in ("mnn", "weights")] == ["low", "normal"]
    for file in "ncnn/model.bin", "mnn/model.mnn":
        assert len(files[file]) < len(files[file.replace("/", "-kept/")])
    assert len(files["ncnn/model.bin"]) < 0.4 * len(files["onnx/model.onnx"])


def test_mnns_own_scales_still_need_replacing_and_its_tables_follow(project):
    chosen = targets("mnn", precision="int8", quantize={"method": "percentile"})
    chosen["native"] = chosen["mnn"] | {"quantize": {"method": "admm"}}
    project.create("Swishing", chosen, photos=64).export()
    with contextlib.suppress(GateError):
        project.target("native")
    assert project.target("mnn").error < min(0.15, project.verdict("native").error)


def test_a_miscompile_is_not_blamed_on_quantisation(project):
    project.create("Classifier", targets("ncnn", precision="int8")).export()
    with (
        faults.miscompile(faults.change_weights("Conv", 2, lambda weights: weights * np.float32(1.05))),
        pytest.raises(GateError),
    ):
        project.target("ncnn")
    verdict = project.verdict("ncnn")
    assert verdict.runs[0].passed and verdict.causes[0].kind != "quantization"

    with project.params() as params:
        params["targets"]["ncnn"]["quantize"] = {"keep_float": ["/haed/Gemm"]}
    project.stage("plan")
    with pytest.raises(UserError, match="has no node /haed/Gemm"):
        project.target("ncnn")


def test_tune_rescues_a_detectors_scores_on_rknn(project):
    outputs = {"detections": {"kind": "detections"}}
    uncut = targets("rknn", precision="int8", quantize={"method": "normal"}, skip_repairs=["cut_decoding"])
    project.create("Detector", uncut, photos=64, outputs=outputs)
    settings = project / "params.yaml"
    settings.write_text("# my comment\n" + settings.read_text())
    assert project.repro().code and project.verdict("rknn").causes[0].kind == "quantization"
    assert "`paritygate tune rknn`" in project.verdict("rknn").causes[0].fix

    before = settings.read_text()
    result = project.cli("tune", "rknn", "--budget", "1")
    assert result.code == 1 and "unchanged" in result.err and settings.read_text() == before

    result = project.cli("tune", "rknn").ok()
    assert "Before:" in result.out and "After:" in result.out and settings.read_text().startswith("# my comment\n")
    assert project.repro().ok().stages == {"plan", "convert@rknn", "gate_target@rknn", "release@net"}
    assert project.verdict("rknn").runs[0].outputs[0].exact_agreement >= 0.9
