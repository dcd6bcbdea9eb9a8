"""A release is right on every input that its run.py accepts. benchmarks/contracts.py runs many more models."""

import json
import subprocess
from dataclasses import replace

import pytest
import torch

import paritygate
from tests.tracing import CORRECT, FAULTY, PHOTOS, Case, counted, images, on_one_input, routed, steps, texts, together

TRACED = {"export": {"exporter": "torchscript"}}  # the other exporter takes long, and mends none of these


def converted(case, tmp_path, backend="mnn", precision="fp32", **settings):
    """The result, and what its run.py does with each unseen input."""
    model, samples, unseen = case.made()
    result = paritygate.convert(model, samples, backend, precision, tmp_path / "out", **case.settings | settings)
    return result, [on_one_input(model, one, result.release / backend) for one in unseen if result.passed]


def warnings_of(result):
    return " ".join(result.manifest.targets["mnn"].gate.warnings)


@pytest.mark.parametrize(("name", "backend"), [("text_encoder", "mnn"), ("denoiser", "ncnn")])
def test_a_correct_model_keeps_its_whole_range(name, backend, tmp_path):
    result, found = converted(CORRECT[name], tmp_path, backend)
    assert set(found) == {"right"} and not result.manifest.targets[backend].gate.warnings


def test_the_header_and_model_json_state_the_contract(tmp_path):
    result, _ = converted(replace(CORRECT["text_encoder"], unseen=list), tmp_path, precision="fp16", emulate=False)
    accepts = json.loads((result.release / "mnn/model.json").read_text())["accepts"]
    assert [(one["min"], one["max"]) for one in accepts["dimensions"].values()] == [(1, 96)]
    assert "from 1 to 96" in (result.release / "mnn/README.md").read_text()
    values = "MNN_DIMENSION_COUNT, mnn_dimensions[mnn_input_dimensions[0][1]].max, (int) mnn_input_values[0][1]"
    (tmp_path / "main.c").write_text(
        f'#include <stdio.h>\n#include "model.h"\nint main(void) {{ return !printf("%d %d %d", {values}); }}'
    )
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-I", result.release / "mnn"]
    subprocess.run(["gcc", *flags, "main.c"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"], capture_output=True, text=True).stdout == "1 96 49"


def pads_if_needed(net, x):
    if x.size(1) % 4:
        x = torch.nn.functional.pad(x, (0, 0, 0, -x.size(1) % 4))
    return net.head(net.along(x.transpose(1, 2)).transpose(1, 2))


def test_a_trace_of_the_failing_input_mends_a_branch_that_only_skips_work(tmp_path):
    case = Case(pads_if_needed, steps(*[8, 12] * 4), steps(8, 100, 1, 7))
    result, found = converted(case, tmp_path, **TRACED)
    assert set(found) == {"right"} and not warnings_of(result)
    # ncnn cannot pad by a computed amount, and so gets the first trace.
    assert converted(case, tmp_path, "ncnn", **TRACED)[1] == ["right", "right", "narrowed", "narrowed"]


def test_a_runtimes_fault_at_other_sizes_is_repaired_or_else_left_out(tmp_path):
    case = Case(last_steps, steps(*[48, 60] * 4), steps(100, 48, 47, 5))
    assert converted(case, tmp_path)[1] == ["right"] * 4
    result, found = converted(case, tmp_path, skip_repairs=["slice_from_the_end"])
    assert found == ["right", "right", "narrowed", "narrowed"] and "The mnn build is wrong" in warnings_of(result)


def last_steps(net, x):
    return net.head(x[:, -48:].tanh().mean(1))


@pytest.mark.parametrize(
    ("name", "unseen", "said"),
    [
        ("stretches_long_positions", steps(2048, 2049), "branches on a size"),
        ("treats_one_length_apart", steps(76, 77), "lacks the weights of dense.1"),
        ("loops_over_steps", steps(8, 9), "takes a number from a size"),
    ],
)
def test_a_frozen_size_narrows_the_release_and_names_its_line(name, unseen, said, tmp_path):
    result, found = converted(replace(FAULTY[name], unseen=unseen), tmp_path, **TRACED)
    assert found == ["right", "narrowed"]
    assert said in warnings_of(result) and "tracing.py, line" in warnings_of(result)


def test_a_release_ends_before_a_condition_that_is_too_far_to_probe(tmp_path):
    def thins_out(net, x):
        return net.head((x[:, ::2] if x.size(1) >= 100_000 else x).mean(1))

    result, found = converted(Case(thins_out, steps(*[8, 12] * 4), steps(99_999, 100_000)), tmp_path, **TRACED)
    assert found == ["right", "narrowed"] and "too large to probe" in warnings_of(result)


def shrinks_if_both_are_large(net, x):
    return net.classes(net.features(x[..., ::2] if x.size(2) > 300 and x.size(3) > 300 else x).amax((2, 3)))


def shrinks_by_the_shorter_side(net, x):
    return net.classes(net.features(x[..., ::2] if min(x.shape[2:]) > 300 else x).amax((2, 3)))


@pytest.mark.parametrize("forward", [shrinks_if_both_are_large, shrinks_by_the_shorter_side])
def test_a_condition_that_no_single_dimension_reaches_ends_the_range(forward, tmp_path):
    assert converted(Case(forward, PHOTOS, images((64, 64), (301, 301))), tmp_path, **TRACED)[1] == [
        "right",
        "narrowed",
    ]


def pads_or_cuts_its_mask(net, x, past, mask):
    both = torch.cat([past, x], 1)
    if mask.size(1) < both.size(1):
        mask = torch.nn.functional.pad(mask, (0, both.size(1) - mask.size(1)))
    return net.head((both * mask[:, : both.size(1), None]).mean(1))


def needs_its_mask_whole(net, x, past, mask):
    return net.head((torch.cat([past, x], 1) * mask[..., None]).mean(1))


@pytest.mark.parametrize(("forward", "other"), [(pads_or_cuts_its_mask, "narrowed"), (needs_its_mask_whole, "right")])
def test_a_decoder_takes_any_cache_whose_mask_adds_up(forward, other, tmp_path):
    def calls(*lengths, extra=0):
        shapes = [{"x": (1, new, 12), "past": (1, past, 12), "mask": (1, new + past + extra)} for new, past in lengths]
        return lambda: [{name: torch.rand(shape) for name, shape in one.items()} for one in shapes]

    unseen = together(calls((1, 300), (40, 1)), calls((2, 5), extra=-2))
    result, found = converted(Case(forward, calls((1, 2), (1, 3), (1, 7), (4, 1), (3, 1)), unseen), tmp_path, **TRACED)
    assert found == ["right", "right", other] and "mask_1 = x_1 + past_1" in str(result) and not warnings_of(result)


def test_a_listed_size_must_be_right_though_no_sample_has_it(tmp_path):
    case = FAULTY["treats_one_length_apart"]
    inputs, sizes = {"x": {"shape": [1, "length", 12]}}, [{"length": 16}, {"length": 77}]
    result, _ = converted(case, tmp_path, inputs=inputs, sizes=sizes, **TRACED)
    assert result.causes[0].kind == "traced_branch" and "length=77" in result.causes[0].message


@pytest.mark.parametrize("name", ["compares_an_item", "takes_the_last_token", "picks_an_expert_by_index"])
def test_a_frozen_value_blocks_the_model_at_its_line(name, tmp_path):
    result, _ = converted(FAULTY[name], tmp_path, **TRACED)
    assert result.causes[0].kind == "traced_branch" and "tracing.py, line" in result.causes[0].message
    assert result.causes[0].fix.endswith("(This was not tried.)")


def through_numpy(net, x):
    return net.head(x) * max(float(x.numpy().std()) / 5, 1)


def through_data(net, x):
    return net.head(x) * (x.data.std() / 5).clamp(min=1)


def same_on_zeros(net, x):
    return net.head(x.sqrt() if x.min() >= 0 else x)


def nan_on_every_probe(net, x):
    return net.head(x.log() if x.max() > 20 else x)


@pytest.mark.parametrize("forward", [through_numpy, through_data, same_on_zeros, nan_on_every_probe])
def test_a_path_that_nothing_shows_to_be_right_blocks_the_model(forward, tmp_path):
    result, _ = converted(Case(forward, steps(*[6] * 8), list), tmp_path, **TRACED)
    assert result.causes[0].kind == "traced_branch" and "test_probes.py, line" in result.causes[0].message


def stacks_the_experts(net, x):
    return net.head(torch.stack([one(x) for one in net.dense[:3]])[x.mean(1)[0, :3].argmax()[None]][0])


def chooses_with_where(net, x):
    return net.head(torch.where(x[..., 0].mean() > 5, net.dense[0](x), net.dense[1](x)))


def masks_at_a_count(net, x, count):
    return net.head((x.tanh() * (torch.arange(10) < count)[:, None]).sum(1) / count)


@pytest.mark.parametrize(
    "case",
    [
        Case(stacks_the_experts, routed(*[0] * 8), routed(1, 2)),
        Case(chooses_with_where, routed(*[0] * 8), routed(1)),
        Case(masks_at_a_count, counted(*[10] * 8), counted(3)),
    ],
)
def test_the_advised_rewrites_work(case, tmp_path):
    assert set(converted(case, tmp_path)[1]) == {"right"}


def test_a_branch_whose_traced_side_is_the_general_one_is_released(tmp_path):
    case = replace(FAULTY["ignores_a_full_mask"], samples=texts(*[12] * 8, kept=0.7))
    assert set(converted(case, tmp_path)[1]) == {"right"}


def test_an_option_that_every_sample_shares_is_all_that_is_accepted(tmp_path):
    def by_rate(net, x, rate):
        return net.head(x[:, ::2] if rate == 16000 else x)

    def at(*rates):
        return lambda: [{"x": torch.randn(1, 6, 12), "rate": torch.tensor([rate])} for rate in rates]

    assert converted(Case(by_rate, at(*[16000] * 8), at(16000, 8000)), tmp_path)[1] == ["right", "narrowed"]


def test_the_suggested_size_holds_every_sample_and_was_tried(tmp_path):
    def in_windows(net, x):
        return net.head(torch.nn.functional.pad(x, (0, 0, 0, -x.size(1) % 4)).unflatten(1, (-1, 4)).amax(2))

    case = Case(in_windows, steps(9, 5, 14, 7, 11, 6), steps(14, 9))
    with pytest.raises(paritygate.ToolError, match=r'(?s)With that it converts.*size: {"x_1": 14}'):
        converted(case, tmp_path, "ncnn")
    result, found = converted(case, tmp_path, "ncnn", size={"x_1": 14})
    assert found == ["right", "narrowed"] and result.manifest.targets["ncnn"].gate.runs[0].outputs[0].samples == 6


def test_samples_that_a_size_leaves_out_are_counted(tmp_path):
    result, found = converted(replace(CORRECT["self_attention"], unseen=steps(12, 8)), tmp_path, size={"x_1": 12})
    assert found == ["right", "narrowed"] and "10 of 15 samples are not gated" in warnings_of(result)
