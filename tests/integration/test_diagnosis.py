"""A failure names its cause and its layer. benchmarks/diagnosis.py has the wider sweep."""

import contextlib
import json
import re

import numpy as np
import onnxruntime
import pytest

from paritygate.pipeline._support.errors import GateError
from paritygate.pipeline.diagnosis.layers.matching import Matcher
from paritygate.pipeline.judge.compare import compare_files
from paritygate.pipeline.places.blobs import Blob
from paritygate.pipeline.project.audit import audit
from paritygate.pipeline.project.settings.load import load_params
from tests import faults as f
from tests.injection import diagnosed
from tests.project import image_input, targets


@pytest.fixture
def exported(once, tmp_path):
    def get(network):
        def build(project):
            inputs = image_input((1, 32, 32, 3)) if network == "Tagger" else None
            (project.create_bert({}) if network == "Bert" else project.create(network, {}, inputs)).export()

        return once(f"exported-{network}", build).copy(tmp_path / "project")

    return get


def audited(project, file, precision="fp16"):
    with contextlib.chdir(project.folder):
        return audit(load_params(), "net", project / file, precision)


@pytest.mark.parametrize(
    ("network", "fault", "backend", "precision", "kind", "module"),
    [
        ("Classifier", f.read_hwc_as_chw, "ncnn", "int8", "input_layout", None),
        ("Classifier", f.reverse_channels, "mnn", "int8-weights", "channel_order", None),
        ("Classifier", f.renormalize([255] * 3, [0] * 3), "mnn", "fp16", "normalization", None),
        ("Classifier", f.ignore_input(), "mnn", "fp16", "ignores_input", None),
        ("Classifier", f.scale_output(2), "ncnn", "int8", "output_scale", None),
        ("Classifier", f.overflow("Conv", 1), "onnx", "fp32", "non_finite", None),
        ("Classifier", f.remove_operator("Relu", 2), "ncnn", "fp32", "activation", "depthwise.2"),
        ("Classifier", f.change_weights("Conv", 1, f.mirrored), "ncnn", "int8", "operator", "body.0"),
        ("Classifier", f.change_weights("Conv", 1, f.mirrored), "mnn", "fp16", "operator", "body.0"),
        ("Classifier", f.change_weights("Conv", 1, f.mirrored), "rknn", "fp16", "operator", "body.0"),
        ("Classifier", f.train_mode, "onnx", "fp32", "train_mode", None),
        ("Faint", f.change_weights("Conv", 1, f.flushed), "ncnn", "fp16", "weight_underflow", "second"),
        ("Tagger", f.activate_output("Sigmoid"), "ncnn", "int8", "activation", None),
        ("Yolact", f.transpose_output([0, 2, 1]), "ncnn", "fp32", "output_layout", None),
        ("Yolact", f.swap_outputs(0, 2), "mnn", "fp16", "output_order", None),
        ("Bert", f.swap_inputs(1, 2), "onnx", "fp32", "input_order", None),
    ],
)
def test_the_cause_is_named(exported, network, fault, backend, precision, kind, module):
    verdict = diagnosed(exported(network), fault, backend, precision)
    assert verdict.causes[0].kind == kind and module in (None, verdict.causes[0].module), verdict.causes
    assert not any("broke off" in note for note in verdict.notes)


def test_unusual_constants_are_recovered(exported):
    cause = diagnosed(exported("Classifier"), f.renormalize([2, 1, 0.5], [0, 0, 0]), "onnx", "fp32").causes[0]
    norm = json.loads(re.search(r"norm (\[.*?\])", cause.message)[1])
    assert cause.kind == "normalization" and norm == pytest.approx([2 / 58.395, 1 / 57.12, 0.5 / 57.375], rel=0.01)


def test_the_tagger_that_rknn_reads_in_the_wrong_order(exported):
    nwch = f.at_input(lambda add, x: f.reshaped(add, add("Transpose", x, perm=[0, 2, 3, 1]), x))
    assert diagnosed(exported("Tagger"), nwch, "rknn", "fp16").causes[0].kind == "input_layout"


def test_audit_finds_yolacts_softmax_axis(project):
    project.create("Yolact", targets("ncnn")).repro().ok()
    param = (project / "artifacts/net/release/ncnn/model.param").read_text()
    (project / "yolact.bin").write_bytes(project.released()["ncnn/model.bin"])
    (project / "yolact.param").write_text(param)
    project.cli("audit", "net", "yolact.param", "--precision", "fp16").ok()

    (project / "yolact.param").write_text(re.sub(r"(?m)^(Softmax .*) 0=\S+", r"\1 0=0", param))
    result = project.cli("audit", "net", "yolact.param", "--precision", "fp16", "--json")
    cause = json.loads(result.out)["causes"][0]
    assert (result.code, cause["kind"], cause["node"]) == (1, "softmax_axis", "/Softmax")
    assert re.search(rf"Softmax +{cause['layer']} ", param)

    saved = project / "artifacts/_diagnosis/_audit/subgraph"
    (got,) = onnxruntime.InferenceSession(saved / "subgraph.onnx").run(None, dict(np.load(saved / "inputs.npz")))
    np.testing.assert_allclose(got, np.load(saved / "outputs.npz")["expected"], rtol=1e-5)
    for arguments in ("nett", "yolact.param"), ("net", "absent.mnn"), ("net", "params.yaml"):
        assert project.cli("audit", *arguments, "--precision", "fp16").code == 2


def test_berts_wrong_modulo_is_found_at_its_layer(project):
    project.create_bert(targets("mnn", precision="fp32"), "WrappingBert").export()
    with f.miscompile(f.change_weights("Mod", 0, lambda divisor: divisor - 1)), pytest.raises(GateError):
        project.target("mnn")
    cause = project.verdict("mnn").causes[0]
    assert (cause.kind, cause.node) == ("operator", "/Mod")


@pytest.mark.parametrize("file", ["onnx/model.onnx", "mnn/model.mnn", "ncnn/model.param"])
def test_audit_passes_correct_files(built, file):
    assert audited(built, f"artifacts/net/release/{file}").passed


def test_audit_pairs_integer_inputs(project):
    project.create_bert(targets("ncnn", "mnn")).release()
    for file in "ncnn/model.param", "mnn/model.mnn":
        assert audited(project, f"artifacts/net/release/{file}").passed


def test_an_output_beyond_fp16_is_blocked_where_the_host_hides_it_and_audit_warns(project):
    project.create("Squaring", targets("mnn", "rknn")).export()
    for name in "mnn", "rknn":
        with pytest.raises(GateError):
            project.target(name)
        cause = project.verdict(name).causes[0]
        assert (cause.kind, cause.node) == ("fp16_overflow", "/Mul")
    theirs = audited(project, "artifacts/net/targets/mnn/output/model.mnn")
    assert re.search(r"Activations pass fp16's 65504 in /Mul", theirs.warnings[0])


def test_a_fault_that_exposing_hides_is_said_so(exported, monkeypatch):
    from paritygate.pipeline.places.session import Session

    project = exported("Classifier")
    real = Session.trace

    def unfused(self, inputs):
        from paritygate.pipeline.backends.onnx.sessions import open_onnx

        with open_onnx(
            project / "artifacts/net/simplify/output/model.onnx", self.interface, self.child.workspace
        ) as one:
            return real(one, inputs)

    monkeypatch.setattr(Session, "trace", unfused)
    verdict = diagnosed(project, f.change_weights("Conv", 1, f.mirrored), "onnx", "fp32")
    assert "exposed" in verdict.causes[0].message and verdict.causes[0].layer is None


def test_a_broken_diagnosis_leaves_the_verdict(exported, monkeypatch):
    monkeypatch.setattr("paritygate.pipeline.diagnosis.run.Case", lambda *_: 1 / 0)
    verdict = diagnosed(exported("Classifier"), f.scale_output(2), "onnx", "fp32")
    assert not verdict.passed and verdict.causes[0].kind == "unknown" and "ZeroDivisionError" in verdict.notes[0]


def test_compare_names_only_what_outputs_can_show(tmp_path):
    random = np.random.default_rng(0)
    logits = random.normal(size=(16, 20))
    np.savez(tmp_path / "ref.npz", y=logits)
    cases = [("output_scale", logits / 2), ("ignores_input", np.roll(logits, 1, 0)), ("activation", np.tanh(logits))]
    for kind, got in [*cases, ("unknown", logits + random.normal(size=logits.shape))]:
        np.savez(tmp_path / "got.npz", y=got)
        assert compare_files(tmp_path / "ref.npz", tmp_path / "got.npz", "fp16").causes[0].kind == kind


def test_an_operator_written_as_two_steps_is_paired_with_the_last_despite_inherited_error():
    clean, noise = np.random.default_rng(0).normal(size=(2, 500))
    noisy = clean + 0.1 * noise
    graph = [Blob("x", "x", "Input", clean, ()), Blob("y", "norm", "BatchNormalization", 3 * clean + 0.3, ("x",))]
    layers = [Blob("in", "in", "Input", noisy, ()), Blob("a", "scale", "BinaryOp", 3 * noisy, ("in",))]
    layers.append(Blob("b", "shift", "BinaryOp", 3 * noisy + 0.3, ("a",)))
    assert [match.blob.layer for match in Matcher(graph).match(layers)] == ["shift"]


def test_the_layers_of_rknns_mixed_method_are_searched(project):
    chosen = targets("rknn", precision="int8", quantize={"method": "mixed"}, gate={"max_error": 1e-4})
    verdict = project.create("Classifier", chosen).export().blocked("rknn")
    assert verdict.layers and not any("broke off" in note for note in verdict.notes), verdict.notes
