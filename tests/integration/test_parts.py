"""Models in parts, through the real converters and runtimes."""

import json
import re
import sys

import numpy as np
import pytest
import torch

import paritygate
from paritygate import UserError
from tests import looping
from tests.project import targets

DECIDING = {"outputs": {"logits": {"kind": "classes"}, "next": {}}}


def in_parts(project, network, join, parts, chosen, samples=8, **settings):
    np.save(project / "values.npy", np.random.default_rng(0).normal(size=(samples, 8)))
    return project.create_looping(
        network, chosen, {"values": [1, 8]}, "values.npy", parts=parts, join=f"model.py:{join}", **settings
    )


def test_parts_are_gated_alone_and_joined_and_released_together(project):
    chosen = targets("ncnn", "mnn", "rknn")
    chosen["mnn"]["parts"] = {"encoder": {"precision": "fp32"}}
    parts = {"encoder": {"forward": "model.py:stretch"}, "decoder": DECIDING}
    in_parts(project, "Speller", "spell", parts, chosen, outputs={"word": {"kind": "sequence"}})
    project.repro().ok()
    manifest, release = project.manifest(), project / "artifacts/net/release"
    assert manifest.targets["mnn"].files == ["mnn/encoder/model.mnn", "mnn/decoder/model.mnn"]
    assert manifest.parts["encoder"].targets["mnn.parts.encoder"].precision == "fp32"
    assert [port.name for port in manifest.parts["decoder"].onnx.inputs] == ["token", "memory"]
    assert manifest.targets["rknn"].gate.metrics[0].name == "characters right"
    assert not manifest.targets["ncnn"].gate.warnings
    whole, *own = (
        target.cost for one in [manifest, *manifest.networks] for name, target in one.targets.items() if "ncnn" in name
    )
    assert whole.weight_bytes == sum(one.weight_bytes for one in own)
    assert whole.multiply_adds > sum(one.multiply_adds for one in own)  # the decoder is called for each letter

    torch.manual_seed(0)
    network, values = looping.Speller().requires_grad_(False), np.load(project / "values.npy")[3:4].astype("f")
    expected = looping.spell(
        torch.tensor(values), network.encoder, lambda token, memory: network.decoder(torch.tensor(token), memory)
    )
    np.save(project / "one.npy", values)
    assert project.run(sys.executable, release / "ncnn/run.py", "one.npy").ok().out == f"word: {expected}\n"
    verified = paritygate.verify(release, target="ncnn", current=False)
    assert {name: one.status for name, one in verified.targets.items()} == dict.fromkeys(
        ["ncnn.parts.encoder", "ncnn.parts.decoder"], "passed"
    )
    compared = json.loads(project.cli("diff", release, release, "--json").ok().out)
    assert {"mnn.parts.decoder", "onnx.parts.encoder"} <= compared["answers"].keys()

    audit = release / "mnn/decoder/model.mnn", "--precision", "fp16", "--json"
    fitted = json.loads(project.cli("audit", "net", *audit).ok().out)
    assert list(fitted["parts"]) == ["decoder"] and fitted["runs"][0]["metrics"][0]["name"] == "characters right"
    refused = project.cli("audit", "net.parts.encoder", *audit)
    assert refused.code == 2 and "takes token, memory, but the model takes x" in refused.err

    before = project.released()
    with project.params() as params:
        params["targets"]["ncnn"]["parts"] = {"decoder": {"gate": {"max_error": 1e-9}}}
    failed = project.repro()
    assert 'the whole was not run, since "decoder" failed' in failed.text
    assert project.verdict("ncnn").causes[0].message.startswith('Part "decoder"')
    assert project.released() == before


def test_a_failure_of_the_whole_names_the_part_and_a_fix_that_works(project):
    in_parts(project, "Tracked", "track", {"encoder": None, "tracker": None}, targets("ncnn"))
    verdict = project.export().blocked("ncnn")
    assert all(part.passed for part in verdict.parts.values())
    cause = verdict.causes[0]
    assert (cause.kind, re.findall('"(.*?)"', cause.message)) == ("part", ["tracker"])
    assert "`precision: fp32` on targets.ncnn.parts.tracker" in cause.fix
    with project.params() as params:
        params["targets"]["ncnn"]["parts"] = {"tracker": {"precision": "fp32"}}
    assert project.export().target("ncnn").passed


def test_tune_mends_the_part_that_fails(project):
    in_parts(
        project, "Chained", "chain", {"encoder": None, "head": None}, targets("ncnn", precision="int8"), samples=64
    )
    assert project.repro().code and "`paritygate tune ncnn`" in project.verdict("ncnn").causes[0].fix
    project.cli("tune", "ncnn").ok()
    with project.params() as params:
        (name, tuned), *others = params["targets"]["ncnn"]["parts"].items()
    assert (name, tuned["quantize"]["keep_float"], others) == ("head", ["/last/MatMul"], [])
    project.repro().ok()


def test_a_near_tie_in_decoding_is_no_fault_once_the_output_has_a_kind(project):
    in_parts(project, "Tied", "choose", {"pick": None}, targets("mnn"), outputs={"picks": {"kind": "sequence"}})
    assert "give that output a `kind` under parts.pick.outputs" in project.export().blocked("mnn").causes[0].fix
    with project.params() as params:
        params["models"]["net"]["parts"]["pick"] = {"outputs": {"scores": {"kind": "classes"}}}
    verdict = project.export().target("mnn")
    assert verdict.passed
    assert verdict.metric < 1
    assert "near-tie" in " ".join(verdict.notes)
    assert verdict.runs[0].outputs[0].forgiven["join_tie"] > 0


def test_a_part_may_be_an_onnx_file_and_take_several_shapes(project):
    parts = {"encoder": {"checkpoint": "encoder.onnx"}, "decoder": None}
    in_parts(project, "Speller", "spell_rows", parts, targets("mnn", "rknn"))
    options = {"input_names": ["rows"], "dynamic_axes": {"rows": [0]}, "dynamo": False}
    torch.onnx.export(looping.Speller().encoder, (torch.zeros(1, 8),), project / "encoder.onnx", **options)
    checked = project.cli("check")
    assert checked.code == 2
    assert 'rknn needs fixed shapes, but `join` gives the part "encoder" several for rows' in checked.err
    assert project.export().target("mnn").passed


@pytest.mark.parametrize(
    ("join", "parts", "said"),
    [
        ("spell_forever", ["encoder", "decoder"], "an empty input"),
        ("spell", ["encoder", "decoder", "vocoder"], "unexpected keyword argument 'vocoder'"),
        ("choose", ["pick"], "no one submodule `pick`, but only encoder, decoder"),
    ],
)
def test_a_wrong_join_is_named(project, join, parts, said):
    with pytest.raises(UserError, match=said):
        in_parts(project, "Speller", join, dict.fromkeys(parts), {}).export()
