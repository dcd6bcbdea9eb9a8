"""Models with `state`, through the real converters and runtimes."""

import json
import sys

import numpy as np
import pytest
import soundfile
import torch

import paritygate
from paritygate import UserError
from paritygate.pipeline.data.samples import Samples
from tests import looping
from tests.project import targets
from tests.released import agreement_between

ROW = [1, 8]


def tracker(project, chosen, steps=300, **settings):
    (project / "streams").mkdir()
    for number in range(2):
        first = np.full(ROW, -4.0 - number)
        x = np.random.default_rng(number).normal(-3.4 - number, 0.3, (steps, 8))
        np.savez(project / f"streams/{number}.npz", x=x, level=first, last=first)
    outputs = {"voice": {"kind": "labels"}, "next_last": {}, "next_level": {}}
    settings = {"state": {"last": "next_last", "level": "next_level"}, "outputs": outputs} | settings
    return project.create_looping("Tracker", chosen, dict.fromkeys(["x", "last", "level"], ROW), "streams", **settings)


def listener(project, chosen):
    (project / "sounds").mkdir()
    for number in range(6):
        noise = np.random.default_rng(number).normal(0, 0.05, 2000 + 400 * number)
        soundfile.write(project / f"sounds/{number}.wav", noise * np.sin(np.arange(len(noise)) / 300) ** 2 * 3, 16000)
    inputs = {"sound": {"shape": [1, 32], "sample_rate": 16000}, "h": [1, 1, 16], "c": [1, 1, 16]}
    outputs, state = {"word": {"kind": "classes"}, "next_h": {}, "next_c": {}}, {"h": "next_h", "c": "next_c"}
    return project.create_looping("Listener", chosen, inputs, "sounds", outputs=outputs, state=state)


@pytest.mark.parametrize("backend", ["ncnn", "mnn", "rknn"])
def test_a_model_that_is_right_step_by_step_and_drifts_is_blocked_with_a_fix_that_works(project, backend):
    verdict = tracker(project, targets(backend)).export().blocked(backend)
    assert all(run.passed for run in verdict.runs if run.scope == "samples")
    cause = verdict.causes[0]
    assert cause.kind == "drift"
    assert 'state "level".' in cause.message
    assert "Error against time of voice" in (project / "artifacts/report.html").read_text()
    with project.params() as params:
        params["targets"][backend].pop("platform", None)
        params["targets"][backend] |= dict(one.split(": ") for one in cause.fix.split("`")[1::2] if ": " in one)
    assert project.export().target(backend).passed


def test_drift_in_a_phones_arithmetic_alone_is_found_on_the_emulator(project):
    (project / "streams").mkdir()
    for number in range(3):
        x = np.random.default_rng(number).uniform(0.2, 1.8, (200, 1, 8))
        np.savez(project / f"streams/{number}.npz", x=x, total=np.full(ROW, 8.0))
    settings = {"state": {"total": "next"}, "outputs": {"out": {}, "next": {}}}
    project.create_looping(
        "Counter", targets("ncnn", devices=["arm64"]), {"x": ROW, "total": ROW}, "streams", **settings
    )
    verdict = project.export().blocked("ncnn")
    assert [(run.name, run.passed) for run in verdict.runs if run.scope == "streams"] == [
        ("model", True),
        ("arm64", False),
    ]
    assert verdict.causes[0].kind == "drift"
    assert "`arithmetic: fp32`" in verdict.causes[0].fix


def test_a_correct_stream_is_released_and_its_bundle_carries_the_loop(project):
    int8 = {"int8": targets("mnn", precision="int8")["mnn"]}
    manifest = listener(project, targets("ncnn", "mnn", "rknn") | int8).release()
    assert all("streams" in {run.scope for run in one.gate.runs} for one in manifest.targets.values())
    release, sound = project / "artifacts/net/release", soundfile.read(project / "sounds/1.wav", dtype="float32")[0]
    assert json.loads((release / "ncnn/model.json").read_text())["state"] == {"h": "next_h", "c": "next_c"}
    project.run(sys.executable, "-B", release / "mnn/run.py", "sounds/1.wav", "--save", "got.npz").ok()
    torch.manual_seed(0)
    network, state, expected = looping.Listener(), [torch.zeros(1, 1, 16)] * 2, []
    for frame in torch.tensor(sound[: len(sound) // 32 * 32]).reshape(-1, 1, 32):
        word, *state = network(frame, *state)
        expected.append(word.detach().numpy())
    np.testing.assert_allclose(np.load(project / "got.npz")["word"], expected, atol=0.01)
    steps = Samples(project / "artifacts/net/export/output/steps")
    assert max(np.abs(steps.stored[index]["c"]).max() for index in steps.quantization_split(None)[0]) > 0.3
    assert {name: one.status for name, one in paritygate.verify(release).targets.items()}["ncnn"] == "passed"
    (word,) = agreement_between(release, "ncnn", "int8", project / "sounds")
    assert (word.output, word.inputs) == ("word", "6 streams") and word.passed and word.error > 0
    project.run(sys.executable, "-B", release / "ncnn/run.py", "--vectors", "results").ok()
    assert paritygate.verify(release, target="rknn", outputs=project / "results").passed
    late = np.fromfile(project / "results/0/output_0.bin", "f")
    (late + (np.arange(len(late)) > 0.9 * len(late))).astype("f").tofile(project / "results/0/output_0.bin")
    assert paritygate.verify(release, target="rknn", outputs=project / "results").causes[0].kind == "drift"


def test_outputs_that_look_like_inputs_get_a_hint(project):
    np.savez(
        project / "steps.npz",
        **{name: np.random.default_rng(len(name)).normal(size=(8, 8)) for name in ("x", "last", "level")},
    )
    tracker(project, {}, 2, state={})
    with project.params() as params:
        params["models"]["net"]["calibration"] = "steps.npz"
    assert "`state: {last: next_last, level: next_level}`" in " ".join(project.export().verdict("export").warnings)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"state": {"next_level": "level"}}, r"input first, as in \{level: next_level\}"),
        ({"state": {"level": "nxt_level"}}, "Did you mean `next_level`"),
        ({"state": {"level": "next_level"}}, 'for input "last"'),
    ],
)
def test_a_wrong_state_is_named(project, change, said):
    with pytest.raises(UserError, match=said):
        tracker(project, {}, 4, **change).export()


def test_convert_takes_streams_from_memory(tmp_path):
    streams = [
        {"x": torch.randn(300, 1, 8) * 0.3 - 4 - at, "last": torch.zeros(ROW), "level": torch.full(ROW, -4.6 - at)}
        for at in range(3)
    ]
    settings = {"state": {"last": "output_1", "level": "output_2"}, "emulate": False, "out": tmp_path / "release"}
    assert [cause.kind for cause in paritygate.convert(looping.Tracker(), streams, **settings).causes] == ["drift"]
    assert paritygate.convert(looping.Tracker(), streams, precision="fp32", **settings).passed
