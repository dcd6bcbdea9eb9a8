"""fp16 arithmetic: the screen, the real emulator, and each repair, on samples that the gate has not seen."""

import io
import os
import shutil
import socket
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import paritygate
from paritygate.pipeline._support.installing import cache_folder
from paritygate.pipeline.backends.mnn.backend import Mnn
from paritygate.pipeline.backends.ncnn.fp32_layers import ALWAYS_FP32
from paritygate.pipeline.convert.fp16_repair import Fp16Repair
from paritygate.pipeline.evaluate import budget as choosing
from paritygate.pipeline.evaluate import planning
from paritygate.pipeline.places import cpu
from paritygate.pipeline.places.emulator import budget
from paritygate.pipeline.places.served import Served
from tests.hazards import Hazard, samples_of
from tests.phone import arm_python, on_a_phone


def converted(name, backend, folder, **settings):
    chip = {"platform": "rk3588"} if backend == "rknn" else {}
    return paritygate.convert(
        Hazard(name).eval(), samples_of(name), backend, out=folder / "release", **chip, **settings
    )


def error_on_a_phone(name, result):
    (target,), unseen = result.manifest.targets, samples_of(name, 18)[12:]
    expected = np.stack([Hazard(name)(*one).detach().numpy() for one in unseen])
    return np.sqrt(np.mean((on_a_phone(result.release / target, unseen) - expected) ** 2)) / expected.std()


def runs_of(result):
    return {run.name: run for run in result.verdicts[-1].runs}


@pytest.mark.parametrize(
    ("name", "backend", "repair", "most_layers"),
    [
        ("rms_norm", "ncnn", "fp32_layers", 4),
        ("log_power", "ncnn", "fp32_layers", 6),
        ("sine_of_time", "ncnn", "fp32_layers", 3),  # nothing leaves fp16's range, so it takes the search
        ("winograd", "ncnn", "fp32_layers", 1),  # no tensor leaves it, but a fast convolution's inner values do
        ("winograd", "mnn", "fp16_scales", 0),
        ("ids_used_twice", "ncnn", "whole_token_ids", 1),
        ("compared_ids", "ncnn", "fp32_layers", 4),  # the table that turns ids into floats must not be rounded
        ("lowest_mask", "ncnn", "fp32_layers", 3),
        ("rms_norm", "mnn", "fp16_scales", 0),
        ("log_power", "mnn", "fp16_scales", 0),
        ("zero_vector", "mnn", "fp16_scales", 0),
        ("lowest_mask", "mnn", "fp16_masks", 0),
        ("loud_lstm", "mnn", "native_rnn", 0),
        ("old_mask", "mnn", "fp16_masks", 0),
        ("written_softmax", "mnn", "fp16_exponentials", 0),
        ("wide_average", "mnn", "fp16_averages", 0),  # only the emulator shows it
    ],
)
def test_a_hazard_is_repaired(name, backend, repair, most_layers, tmp_path):
    result = converted(name, backend, tmp_path)
    assert result.passed and not result.warnings, result
    target = result.manifest.targets[backend]
    assert repair in target.repairs and len(target.kept_in_fp32) <= most_layers
    assert target.ran_on == ["cpu", "arm64"] and runs_of(result)["screen"].outputs[0].samples == 12
    assert error_on_a_phone(name, result) < 0.01


@pytest.mark.parametrize(("name", "repair"), [("loud_convolution", "fp16_scales"), ("lowest_mask", "fp16_masks")])
def test_a_hazard_is_repaired_for_rknn(name, repair, tmp_path):
    result = converted(name, "rknn", tmp_path)
    assert result.passed and repair in result.manifest.targets["rknn"].repairs, result


def test_a_sum_that_only_the_emulator_shows_is_kept_in_fp32(tmp_path):
    result = converted("long_convolution", "ncnn", tmp_path)
    assert (
        len(result.manifest.targets["ncnn"].kept_in_fp32) == 1 and error_on_a_phone("long_convolution", result) < 0.01
    )


def test_int8_layers_and_vulkan_work_beside_fp32_layers(tmp_path):
    result = converted("loud_convolution", "ncnn", tmp_path, precision="int8")
    assert result.passed and result.manifest.targets["ncnn"].kept_in_fp32 and "arm64" in runs_of(result), result
    assert converted("rms_norm", "ncnn", tmp_path, devices=["vulkan"], emulate=False).passed


@pytest.mark.parametrize(
    ("name", "backend", "settings", "kind", "node"),
    [
        ("loud_output", "mnn", {}, "fp16_overflow", "/Mul"),
        ("rms_norm", "ncnn", {"skip_repairs": ["fp32_layers"]}, "fp16_overflow", "/Pow"),
        ("log_power", "mnn", {"skip_repairs": ["fp16_scales"], "emulate": False}, "fp16_underflow", "/Pow"),
    ],
)
def test_what_is_not_repaired_is_blocked_with_its_layer_and_a_cure(name, backend, settings, kind, node, tmp_path):
    result = converted(name, backend, tmp_path, **settings)
    assert not result.passed and (result.causes[0].kind, result.causes[0].node) == (kind, node), result
    assert "`arithmetic: fp32`" in result.causes[0].fix
    cured = converted(name, backend, tmp_path, arithmetic="fp32", **settings)
    assert cured.manifest.targets[backend].ran_on == ["cpu"] and error_on_a_phone(name, cured) < 0.01


def test_the_emulator_overrules_the_screen(tmp_path):
    """MNN fuses the written-out operators, and sums their squares in fp32. The screen does not know that."""
    unrepaired = {"skip_repairs": ["fp16_scales"]}
    assert not converted("written_layer_norm", "mnn", tmp_path, emulate=False, **unrepaired).passed
    result = converted("written_layer_norm", "mnn", tmp_path, **unrepaired)
    assert result.passed and any("overrules" in note for note in result.verdicts[-1].notes), result


@pytest.mark.parametrize("processes", [1, 2])
def test_the_budget_takes_the_hardest_samples(processes, tmp_path, monkeypatch):
    """As for a larger model, the emulator starts during the screen. One process also begins with the loudest sample."""
    given, send = [], Served.send
    monkeypatch.setattr(Served, "send", lambda child, *call: given.append(child) or send(child, *call))
    monkeypatch.setenv("PARITYGATE_THREADS", str(processes))
    monkeypatch.setenv("PARITYGATE_EMULATED_MB", "0")
    monkeypatch.setattr(planning, "WORTH_A_PROCESS", 1)
    monkeypatch.setattr(choosing, "LEAST_WORK", choosing.BUDGET / 2)
    samples = samples_of("wide_average")
    samples = [(one * (30 if at == 7 else 0.01),) for at, (one,) in enumerate(samples)]
    result = paritygate.convert(Hazard("wide_average").eval(), samples, "ncnn", out=tmp_path)
    on_arm = runs_of(result)["arm64"]
    assert on_arm.outputs[0].samples == 2 and 7 in [one.index for one in on_arm.outputs[0].worst_samples]
    assert (len(given), len(set(given))) == (2, processes)
    assert on_arm.measured is None and "hardest 2 of 12 samples" in str(result)
    verdict = result.verdicts[-1]
    assert (verdict.error, verdict.error_on) == (on_arm.outputs[0].error, "arm64") and " on arm64 (" in str(result)


@pytest.mark.parametrize(
    ("name", "backend", "repair"),
    [("long_convolution", "ncnn", "fp32_layers"), ("wide_average", "mnn", "fp16_averages")],
)
def test_a_model_too_large_to_emulate_has_its_riskiest_layers_emulated(name, backend, repair, tmp_path, monkeypatch):
    """The screen sees neither fault."""
    monkeypatch.setattr(budget, "MANY_MINUTES", 1)
    result = converted(name, backend, tmp_path)
    assert result.passed and "arm64_layers" in runs_of(result) and "arm64" not in runs_of(result), result
    assert repair in result.manifest.targets[backend].repairs and error_on_a_phone(name, result) < 0.01
    blocked = converted(name, backend, tmp_path, skip_repairs=["fp32_layers", "fp16_averages", "fp16_scales"])
    assert not blocked.passed and blocked.causes[0].layer and "`arithmetic: fp32`" in blocked.causes[0].fix, blocked


def test_a_listed_emulator_runs_whole_samples_however_large(tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "MANY_MINUTES", 1)
    result = converted("sliced_ids", "ncnn", tmp_path, devices=["arm64", "arm64:cortex-a53"])
    assert {"arm64", "arm64:cortex-a53"} <= runs_of(result).keys() and result.passed and not result.warnings


def test_with_no_emulator_nothing_is_released_until_it_is_waived(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stderr", io.StringIO())  # as in a notebook, it is no file that an installer can inherit
    monkeypatch.setenv("PARITYGATE_CACHE", str(tmp_path / "cache"))
    for name, value in {"HTTPS_PROXY": closed_port(), "NO_PROXY": ""}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.lower(), value)
    with pytest.raises(paritygate.ToolError, match=r"(?s)could not be downloaded.*emulate: false"):
        converted("rms_norm", "ncnn", tmp_path)
    assert not (tmp_path / "release").exists()
    result = converted("rms_norm", "ncnn", tmp_path, emulate=False)
    assert result.manifest.targets["ncnn"].ran_on == ["cpu"] and result.manifest.targets["ncnn"].kept_in_fp32
    assert any("only screened" in note for note in result.verdicts[-1].notes)


def test_a_half_deleted_emulator_is_set_up_again(released, tmp_path, monkeypatch):
    runtime = released.manifest().targets["ncnn"].runtime
    arm_python(runtime)
    for folder in filter(os.path.isdir, cache_folder().glob("emulator-*")):
        if "-ncnn-" in folder.name:
            shutil.copytree(folder, tmp_path / folder.name, symlinks=True)
        else:
            (tmp_path / folder.name).symlink_to(folder)
    monkeypatch.setenv("PARITYGATE_CACHE", str(tmp_path))
    for folder in list(tmp_path.glob("emulator-*-ncnn-*/numpy/linalg")):
        shutil.rmtree(folder)
    assert released.run(*arm_python(runtime), "-c", "import numpy.linalg; print('whole')").ok().out == "whole\n"


def test_a_screen_that_crashes_fails_the_gate_unless_arm_ran_every_sample(tmp_path, monkeypatch):
    def crash(*_):
        raise paritygate.ToolError("ONNX Runtime crashed (SIGSEGV)")

    monkeypatch.setattr(Mnn, "open_screen", crash)
    result = converted("sliced_ids", "mnn", tmp_path, emulate=False)
    assert not result.passed and result.causes[0].kind == "crash" and "fp16 screen" in result.causes[0].message
    assert converted("sliced_ids", "mnn", tmp_path, emulate=False, arithmetic="fp32").passed
    assert runs_of(converted("sliced_ids", "mnn", tmp_path))["arm64"].outputs[0].samples == 12


def test_a_crash_in_a_repair_that_was_not_needed_leaves_the_build_that_passed(tmp_path, monkeypatch):
    builds, real = [], Mnn.build

    def build(self, source, job, precision, folder, *more):
        builds.append(precision)
        if builds.count("fp16") == 2 and precision == "fp16":
            (folder / "model.mnn").write_bytes(b"half a file")
            raise paritygate.ToolError("MNN's converter crashed (SIGSEGV)")
        return real(self, source, job, precision, folder, *more)

    screened = Fp16Repair._screened
    monkeypatch.setattr(Mnn, "build", build)
    monkeypatch.setattr(Fp16Repair, "_screened", lambda *given: replace(screened(*given), is_crowded=True))
    monkeypatch.setattr(Fp16Repair, "_fitted_into_fp16", lambda self: self._current.built)
    assert converted("sliced_ids", "mnn", tmp_path, emulate=False).passed and builds.count("fp16") == 3


class Sampled(nn.Module):
    def forward(self, image, grid):
        return nn.functional.grid_sample(image, grid.tanh(), align_corners=False)


@pytest.mark.parametrize(
    ("image", "grid", "route"), [((3, 9, 8), (1, 700, 2), "simplified"), ((3, 4, 9, 8), (1, 5, 90, 3), "torchscript")]
)
def test_a_grid_of_one_row_does_not_corrupt_an_arm_cpus_memory(image, grid, route, tmp_path):
    torch.manual_seed(0)
    samples = [(torch.randn(1, *image), torch.randn(1, *grid)) for _ in range(12)]
    result = paritygate.convert(Sampled(), samples, "ncnn", out=tmp_path, route=route)
    assert result.passed and "grid_planes" in result.manifest.targets["ncnn"].repairs, result
    assert runs_of(result)["arm64"].outputs[0].error < 0.02


def closed_port():
    """The address of a loopback port that was this test's own a moment ago."""
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{own.getsockname()[1]}"


def test_an_arm_host_runs_every_sample_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(cpu.platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(choosing, "LEAST_WORK", choosing.BUDGET)
    runs = runs_of(converted("sliced_ids", "ncnn", tmp_path))
    assert runs["arm64"].outputs[0].samples == 12 and runs["arm64"].options["use_fp16_arithmetic"]
    assert not runs["model"].options["use_fp16_arithmetic"]


def test_verify_finds_the_layer_in_a_release_that_was_not_emulated(tmp_path, monkeypatch):
    result = converted("wide_average", "mnn", tmp_path, emulate=False)
    assert paritygate.verify(result.release).passed
    assert paritygate.verify(result.release, device="arm64:cortex-a53").passed
    checked = paritygate.verify(result.release, device="arm64")
    assert not checked.passed and checked.causes[0].node == "/GlobalAveragePool", checked
    monkeypatch.setattr(Served, "__init__", lambda *_: pytest.fail("it was emulated a second time"))
    assert paritygate.verify(result.release, device="arm64") == checked


def test_the_screen_knows_which_of_ncnns_layers_have_no_fp16(released):
    program = "import ncnn, sys; print([one for one in sys.argv[1:] if ncnn.create_layer(one).support_fp16_storage])"
    python = arm_python(released.manifest().targets["ncnn"].runtime)
    assert released.run(*python, "-c", program, *ALWAYS_FP32).ok().out.strip() == "[]"


def test_a_new_limit_is_judged_on_the_recorded_outputs(built):
    with built.params() as params:
        params["tools"]["emulate"], params["targets"] = True, {"mnn": params["targets"]["mnn"]}
        params["gates"] = {"fp16": {"max_error": 0.004}}  # less than Arm's noise, which it does not apply to
    assert "cpu, arm64" in built.repro().ok().text
    with built.params() as params:
        params["gates"]["fp16_arithmetic"] = {"max_error": 0.0001}
    result = built.repro()
    assert result.code and result.stages == {"plan", "gate_target@mnn"} and "mnn (arm64)" in result.text
