"""Real `dvc repro` runs: what stops where, and what runs again."""

import json

import jsonschema
import pytest
import torch

from paritygate.schemas import Manifest, Verdict
from tests.project import targets, trained

GATES = {"gate_target@ncnn", "gate_target@mnn", "gate_target@rknn"}


def test_a_run_releases_every_target(released):
    manifest, files = released.manifest(), released.released()
    assert {"onnx/model.onnx", "ncnn/model.param", "ncnn/model.bin", "mnn/model.mnn", "rknn/model.rknn"} < set(files)
    assert {name: target.ran_on for name, target in manifest.targets.items()} == {
        "ncnn": ["cpu"],
        "mnn": ["cpu"],
        "rknn": ["simulator"],
    }
    assert not manifest.targets["rknn"].shipped_bytes_ran
    assert str(released.folder).encode() not in files["manifest.json"]
    jsonschema.validate(json.loads(files["manifest.json"]), Manifest.model_json_schema())
    verdict = (released / "artifacts/net/targets/mnn/verdict.json").read_text()
    jsonschema.validate(json.loads(verdict), Verdict.model_json_schema())
    printed = (released.folder.parent / "first-run.txt").read_text()
    assert "worst cosine" in printed and "simulator" in printed and "RKNN:" not in printed


def test_only_what_changed_runs_again(built):
    assert built.repro().ok().stages == {"plan"}

    with built.params() as params:
        params["gates"] = {"fp16": {"min_cosine": 0.9985}}
    assert built.repro().ok().stages == {"plan", *GATES, "release@net"}

    with built.params() as params:
        params["targets"]["extra"] = targets("mnn", precision="fp32")["mnn"]
    assert built.repro().ok().stages == {"plan", "convert@extra", "gate_target@extra", "release@net"}

    with built.params() as params:
        del params["targets"]["rknn"]
    assert built.repro().ok().stages == {"plan", "release@net"}
    assert not any(name.startswith("rknn/") for name in built.released())

    upgrade = """
        from paritygate.pipeline._support import versions
        real = versions.installed_version
        versions.installed_version = lambda name: "99" if name == "MNN" else real(name)
    """
    again = {f"{stage}@{name}" for stage in ("convert", "gate_target") for name in ("mnn", "extra")}
    assert built.repro(fault=upgrade).ok().stages == {"plan", *again, "release@net"}


def test_changed_weights_code_or_photos_rerun_what_depends_on_them(built):
    with built.params() as params:
        params["targets"] = targets("mnn")
    before = built.released()["mnn/model.mnn"]
    weights = trained("Classifier").state_dict()
    torch.save(weights | {"head.weight": -weights["head.weight"]}, built / "net.pt")
    ran = built.repro().ok().stages
    assert {"export@net", "convert@mnn", "release@net"} < ran and "calibrate@net" not in ran
    assert built.released()["mnn/model.mnn"] != before

    (built / "model.py").write_text((built / "model.py").read_text() + "\nUNUSED = 1\n")
    assert built.repro().ok().stages == {"plan", "export@net", "release@net"}

    (built / "photos/00.png").unlink()
    assert built.repro("gate_export@net").ok().stages == {"plan", "calibrate@net", "export@net", "gate_export@net"}


@pytest.mark.parametrize(
    ("network", "settings", "kind", "module"),
    [("Segmenter", {"export": {"opset": 9}}, "operator", "up"), ("Branching", {}, "traced_branch", None)],
)
def test_a_wrong_export_stops_at_the_export_gate(project, network, settings, kind, module):
    result = project.create(network, targets("mnn"), **settings).repro()
    assert result.code and "simplify@net" not in result.stages and not project.released()
    cause = project.verdict("export").causes[0]
    assert cause.kind == kind and module in (None, cause.module)


def test_a_corrupted_simplification_stops_at_its_gate(built):
    corrupt = """
        if STAGE == "simplify":
            from tests import faults
            from paritygate.pipeline.convert import simplify
            real = simplify._simplify_network
            def corrupted(model, folder, workspace):
                real(model, folder, workspace)
                file = folder / "model.onnx"
                faults.edited(file, file, faults.change_weights("Conv", 1, faults.mirrored))
            simplify._simplify_network = corrupted
    """
    built.repro("--force", "--single-item", "simplify@net", fault=corrupt).ok()
    result = built.repro()
    assert result.code and result.stages == {"plan", "gate_simplify@net"}
    cause = built.verdict("simplify").causes[0]
    assert (cause.kind, cause.module) == ("operator", "body.0")


def test_a_flip_stops_at_each_target_gate_and_nothing_walks_past_it(built):
    earlier = built.released()
    flip = "from tests import faults; (held := faults.miscompile(faults.swap_height_and_width)).__enter__()"
    with built.params() as params:
        for target in params["targets"].values():
            target["route"] = "simplified"
    result = built.repro("--keep-going", fault=flip)
    assert result.code and result.stages > GATES
    for name in "ncnn", "mnn", "rknn":
        assert f'✗ {name}: output "logits" differs' in result.text
        assert built.verdict(name).causes[0].kind == "input_hw_swapped"
    shown = json.loads(built.run("dvc", "metrics", "show", "--json").ok().out)[""]["data"]
    assert shown["artifacts/net/targets/mnn/verdict.json"]["data"]["passed"] is False

    with built.params() as params:
        del params["targets"]["ncnn"], params["targets"]["rknn"]
    for arguments in ["--ignore-errors"], ["--force", "--single-item", "release@net"]:
        assert "has not passed its gate" in built.repro(*arguments).text
        assert built.released() == earlier


def test_wrong_settings_stop_plan_before_any_work(project):
    project.create("Classifier", targets("mnn", precison="fp16"))
    result = project.repro()
    assert result.stages == {"plan"}
    assert "targets.mnn.precison: unknown key. Did you mean `precision`?" in result.text
