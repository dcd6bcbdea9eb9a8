"""Stand-ins for the zoo, odd shapes, and each repair, through the real converters."""

import numpy as np
import onnx
import pytest
import torch

from paritygate.pipeline._support.arrays import read_samples
from paritygate.pipeline._support.errors import GateError, ToolError, UserError
from tests.project import image_input, targets, trained

ALL = ("ncnn", "mnn", "rknn")


def test_an_nhwc_tagger_takes_a_plain_nhwc_image_everywhere(project):
    inputs = image_input((1, 32, 32, 3), color="bgr", resize="letterbox")
    manifest = project.create("Tagger", targets(*ALL), inputs, outputs={"tags": {"kind": "labels"}}).release()
    rknn = manifest.targets["rknn"]
    assert "channels_last_input" in rknn.repairs
    assert (rknn.inputs[0].shape, rknn.inputs[0].layout, rknn.inputs[0].dtype) == ([1, 32, 32, 3], "nhwc", "uint8")


def test_integer_inputs_and_masks(project):
    manifest = project.create_bert(targets(*ALL)).release()
    assert {"nan_guard", "float_masks", "small_tables"} <= set(manifest.targets["ncnn"].repairs)
    assert [port.dtype for port in manifest.targets["ncnn"].inputs] == ["int32", "float32", "int32"]


def test_deformable_convolution_reaches_ncnn(project):
    target = project.create("Yolact", targets("ncnn"), build_args={"deformable": True}).release().targets["ncnn"]
    assert target.route == "torchscript" and len(target.gate.runs[0].outputs) == 4


def test_eleven_outputs_at_an_odd_size(project):
    manifest = project.create_on_arrays("Eleven", targets(*ALL), [1, 5, 9, 9]).release()
    for target in manifest.targets.values():
        assert [output.name for output in target.gate.runs[0].outputs] == [f"output_{n}" for n in range(11)]
        assert target.gate.error < 0.005


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_operators_that_converters_get_wrong_are_repaired(project, exporter):
    chosen, export = targets("ncnn", "mnn", precision="fp32"), {"exporter": exporter}
    manifest = project.create_on_arrays("Awkward", chosen, [1, 3, 8, 8], export=export).release()
    assert manifest.onnx.exporter == exporter
    wanted = {"integer_power", "ceil_mode_pooling", "modulo", "single_axis_reduction"}
    assert wanted <= set(manifest.targets["ncnn"].repairs) and "modulo" in manifest.targets["mnn"].repairs


def test_operators_that_converters_refuse_are_repaired(project):
    chosen = targets("ncnn", "mnn", precision="fp32") | targets("rknn")
    manifest = project.create_on_arrays("Unconvertible", chosen, [1, 4, 8, 8]).release()
    used = {name: set(target.repairs) for name, target in manifest.targets.items()}
    assert {"strided_slice", "slice_assignment", "arg_max", "cumulative_sum", "float_masks"} <= used["ncnn"]
    assert {"computed_lookups", "l2_norm", "flat_batch_norm", "listed_indices"} <= used["ncnn"]
    assert {"last_state", "wide_layer_norm", "twin_outputs", "constant_outputs"} <= used["ncnn"] & used["rknn"]
    assert {"less_than", "line_resize"} <= used["mnn"] and "group_norm" in used["ncnn"]
    assert "bicubic_resize" in used["mnn"] & used["rknn"] and manifest.onnx.exporter == "torchscript"


def test_attention_within_windows_and_mish(project):
    manifest = project.create("Windows", targets("ncnn", "mnn"), export={"exporter": "dynamo"}).release()
    assert "many_axes" in manifest.targets["ncnn"].repairs and "mish" in manifest.targets["mnn"].repairs


def test_without_its_repairs_ncnn_is_still_wrong(project):
    """When this fails, the vendor has mended a fault and its repair can go."""
    chosen = targets("ncnn", precision="fp32", route="simplified", skip_repairs=["integer_power", "ceil_mode_pooling"])
    with pytest.raises(GateError):
        project.create_on_arrays("Awkward", chosen, [1, 3, 8, 8]).release()
    run = project.verdict("ncnn").runs[0]
    assert run.problems or {"pool", "cube"} == {one.name for one in run.outputs if one.failed_samples}


def test_weights_below_fp16s_normal_range_survive(project):
    manifest = project.create("Faint", targets("ncnn", "mnn")).release()
    assert all("round_fp16_weights" in target.repairs for target in manifest.targets.values())


def test_an_unsupported_operator_is_named_with_its_node_and_the_routes(project):
    project.create_on_arrays("WithoutNan", targets("ncnn"), [1, 3, 8])
    with pytest.raises(
        ToolError, match=r"(?s)simplified: no support for .*IsNaN.*/IsNaN.*onnx:.*torchscript:.*lowered:"
    ):
        project.release()


def test_dynamic_sizes_are_each_gated_and_rknn_takes_one(project):
    sizes = [{"height": 32, "width": 32}, {"height": 18, "width": 46}]
    chosen = targets("ncnn", "mnn") | targets("rknn", size=sizes[1])
    inputs, outputs = image_input((1, 3, "height", "width")), {"mask": {"kind": "mask"}}
    manifest = project.create("Segmenter", chosen, inputs, sizes=sizes, outputs=outputs).release()
    gated = {name: [one.size for one in target.gate.runs[0].outputs] for name, target in manifest.targets.items()}
    both = ["height=32, width=32", "height=18, width=46"]
    assert gated == {"ncnn": both, "mnn": both, "rknn": both[1:]}


def test_an_onnx_source_with_external_data_and_a_batch_of_four(project):
    project.create("Classifier", targets(*ALL), image_input((4, 3, 32, 32)), build=None, checkpoint="net.onnx")
    path, example = project / "net.onnx", (torch.zeros(1, 3, 32, 32),)
    torch.onnx.export(trained("Classifier"), example, path, dynamo=False, input_names=["x"], dynamic_axes={"x": [0]})
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"names": "cat, dog"})
    onnx.save(model, path, save_as_external_data=True, location="weights.data")
    assert project.release().targets["ncnn"].outputs[0].shape == [4, 10]
    assert onnx.load(project / "artifacts/net/release/onnx/model.onnx").metadata_props[0].value == "cat, dog"
    (project / "weights.data").unlink()
    onnx.save(onnx.load(path, load_external_data=False), path)
    with pytest.raises(UserError, match=r"weights\.data"):
        project.stage("plan")


def test_a_reference_that_does_not_repeat_is_in_train_mode(project):
    with pytest.raises(GateError):
        project.create("Dropping", targets("mnn")).export()
    assert project.verdict("export").causes[0].kind == "train_mode"


def test_identical_samples_are_refused(project):
    project.create_on_arrays("Eleven", targets("mnn"), [1, 5, 9, 9])
    np.save(project / "values.npy", np.zeros((8, 5, 9, 9)))
    with pytest.raises(UserError):
        project.export()
    assert "same output for every sample" in project.verdict("export").refused


@pytest.mark.parametrize(
    "outputs", [{"rows": {"kind": "detections"}}, {"boxes": {"kind": "detections"}, "scores": None, "classes": None}]
)
def test_a_top_k_detector_is_released_although_its_rows_swap(project, outputs):
    apart = len(outputs) > 1
    manifest = project.create("TopK", targets("mnn", "rknn"), outputs=outputs, build_args={"apart": apart}).release()
    first = next(iter(outputs))
    expected = read_samples(project / "artifacts/net/export/output/reference.bin")
    got = read_samples(project / "artifacts/net/targets/rknn/output/model.outputs")
    assert max(np.abs(one[first] - other[first]).max() for one, other in zip(expected, got, strict=True)) > 20
    for target in manifest.targets.values():
        assert target.gate.error < 0.02 and [attempt.outcome for attempt in target.attempts] == ["right"]
    project.cli("verify", "artifacts/net/release").ok()


@pytest.mark.parametrize("low", [-1e9, "-inf"])
def test_masked_logits_are_released(project, low):
    outputs = {"logits": {"kind": "classes"}}
    manifest = project.create(
        "Masked", targets("ncnn", "mnn", "rknn"), outputs=outputs, build_args={"low": low}
    ).release()
    assert all(1e-5 < target.gate.error < 0.01 and target.test_vectors == 4 for target in manifest.targets.values())
    project.cli("verify", "artifacts/net/release").ok()


def test_a_wrong_export_is_not_hidden_by_a_mask(project):
    with pytest.raises(GateError):
        project.create("Masked", {}, build_args={"wrong_when_exported": True}).export()
    assert project.verdict("export").error > 1 and project.verdict("export").causes[0].kind == "output_scale"


def test_build_prepare_code_and_env(project):
    (project / "src").mkdir()
    (project / "src/wrapping.py").write_text(
        "import os, torch\n"
        "def scaled(net):\n"
        "    return torch.nn.Sequential(net, torch.nn.Hardtanh(-1, float(os.environ['CEILING'])))\n"
    )
    project.create("Classifier", {}, prepare="wrapping:scaled", code=["src"], env={"CEILING": 0.25}).export()
    assert " to 0.25," in project.verdict("export").runs[0].outputs[0].worst_samples[0].reference_answer
