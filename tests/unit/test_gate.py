"""The gate on plain arrays."""

import json
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.made_outputs.making import changed
from paritygate.pipeline.gate.texts import as_codes
from paritygate.pipeline.gate.verdicts import verdict_of
from paritygate.pipeline.judge.compare import compare_files
from paritygate.pipeline.report.text import describe_verdict
from tests.judging import failures, judged

LOGITS = np.random.default_rng(0).normal(size=(32, 50)) + 8


def compared(folder, expected, got, kinds=(), limits=()):
    for name, array in {"reference": expected, "got": got}.items():
        np.savez(folder / name, y=array)
    return compare_files(folder / "reference.npz", folder / "got.npz", "fp16", kinds, limits)


@given(st.integers(0, 1000), st.floats(1e-3, 1e3), st.sampled_from([(7,), (3, 9), (2, 5, 5)]))
def test_rounding_passes_and_a_shuffle_fails_at_any_scale(seed, scale, shape):
    expected = np.random.default_rng(seed).normal(size=(16, *shape)) * scale
    assert not failures(expected, expected.astype(np.float32), "fp32")
    assert failures(expected, np.roll(expected, 1, axis=0), "int8")


@pytest.mark.parametrize("got", [LOGITS * 2, LOGITS + 1, LOGITS[[0] * 32]], ids=["doubled", "shifted", "constant"])
def test_faults_that_cosine_misses(got):
    assert "max_error" in failures(LOGITS, got, "int8") and "min_cosine" not in failures(LOGITS, got, "int8")


def test_one_wrong_sample_stands_out_of_int8_noise():
    noise = np.random.default_rng(1).normal(size=LOGITS.shape)
    assert failures(LOGITS, LOGITS + noise * np.array([1.0] + [0.02] * 31)[:, None], "int8") == ["max_outlier_error"]
    uneven = np.array([1.0, *np.geomspace(0.12, 0.5, 31)])  # the worst is only the end of a long tail
    assert not failures(LOGITS, LOGITS + noise * uneven[:, None], "int8")


@pytest.mark.parametrize("kind", ["tensor", "embedding"])
@pytest.mark.parametrize("noise", [0.04, 0.15, 0.3])
def test_one_ignored_attention_mask_stands_out_of_the_int8_noise_on_every_sample(noise, kind):
    """Sized as on MiniLM, where the noise differs by about 12% between sentences and such a fault is near 1."""
    random = np.random.default_rng(0)
    embeddings = random.normal(size=(32, 384)) + random.normal(size=(8, 384)).repeat(4, 0) + 2
    got = embeddings + random.normal(size=(32, 384)) * 1.37 * noise * random.lognormal(0, 0.12, (32, 1))
    assert not failures(embeddings, got, "int8", kind=kind)
    got[30] += random.normal(size=384) * 1.37 * 0.9
    assert failures(embeddings, got, "int8", kind=kind) == ["max_outlier_error"]


def test_nothing_is_flattened_and_nan_never_passes():
    assert "has shape" in failures(LOGITS, LOGITS[:, None])[0]
    assert "NaN" in failures(LOGITS, np.where(LOGITS.max() == LOGITS, np.nan, LOGITS))[0]
    assert "31 samples" in failures(LOGITS, LOGITS[1:])[0]


def test_large_boxes_cannot_hide_dead_scores():
    detections = np.random.default_rng(0).random((16, 6, 40)) * np.array([640] * 4 + [1, 1])[:, None]
    dead = detections * np.array([1] * 4 + [0, 0])[:, None]
    assert failures(detections, dead, "int8", kind="detections") == ["max_slice_error", "min_agreement"]


@pytest.mark.parametrize(
    ("precision", "count", "gain", "check"),
    [("int8", 1, 0.4, "max_outlier_error"), ("fp16", 1, 0.7, "max_slice_error"), ("fp16", 8, 0.88, "max_slice_error")],
)
def test_large_boxes_cannot_hide_wrong_scores_in_a_few_samples(precision, count, gain, check):
    detections = np.random.default_rng(0).random((100, 6, 40)) * np.array([640] * 4 + [1, 1])[:, None]
    got = detections.copy()
    got[:count, 4:] *= gain
    assert failures(detections, got, precision) == [check]


def test_a_flat_output_must_follow_its_input_in_a_few_samples_too():
    flat = np.random.default_rng(0).normal(size=(64, 50)) * 0.003 + 1
    stuck = np.where(np.arange(64)[:, None] < 6, 1, flat)
    assert not failures(flat, flat.astype(np.float16)) and failures(flat, stuck) == ["max_variation_error"]


def test_faint_scores_may_have_a_sigmoids_noise_but_not_be_dead():
    logits = np.random.default_rng(0).normal(-10, 0.1, size=(16, 4, 40)).astype(np.float32)
    boxes = np.random.default_rng(1).random((16, 4, 40)) * 20
    exact, around_half = (np.hstack([boxes, one]) for one in (1 / (1 + np.exp(-logits)), np.tanh(logits / 2) / 2 + 0.5))
    assert not failures(exact, around_half, "fp32")
    assert failures(exact, np.hstack([boxes, logits * 0]), "int8") == ["max_slice_error"]


def test_empty_samples_and_dead_dimensions_raise_no_alarm():
    random = np.random.default_rng(0)
    masks = random.random((16, 1, 1, 20, 20)) * (np.arange(16) % 2)[:, None, None, None, None] + 1e-9
    assert not failures(masks, masks + random.normal(size=masks.shape) * 1e-4, kind="mask", threshold=0.3)
    embeddings = random.random((16, 64)) * (np.arange(64) % 4 > 0)
    assert not failures(embeddings, embeddings + random.normal(size=(16, 64)) * 1e-3, kind="embedding")


@pytest.mark.parametrize("kind", ["classes", "labels", "embedding", "mask", "sequence"])
def test_each_kind_notices_changed_decisions(kind):
    random = np.random.default_rng(0)
    expected = random.normal(size=(32, 1, 6, 4, 4))
    assert "min_agreement" in failures(expected, expected + random.normal(size=expected.shape), kind=kind)
    assert not failures(expected, expected.astype(np.float16), kind=kind)


def test_a_near_tie_does_not_count():
    expected = LOGITS.copy()
    expected[:, :2] = [12.001, 12]
    assert not failures(expected, expected[:, [1, 0, *range(2, 50)]], kind="classes")


def test_an_argmax_may_change_in_a_few_pixels_and_no_more():
    random = np.random.default_rng(0)
    scores = random.normal(size=(40, 20, 64, 64))
    masks = scores.argmax(1)
    for precision, noise in ("fp32", 1e-4), ("fp16", 5e-3):
        rounded = (scores + random.normal(size=scores.shape) * noise).argmax(1)
        assert (rounded != masks).any() and not failures(masks, rounded, precision)
    assert "min_agreement" in failures(masks, rounded, "fp32")
    assert failures(masks, masks[[1, *range(1, 40)]]) == ["min_sample_agreement"]
    small_objects = masks * (np.indices((64, 64)).max(0) < 2)
    assert "min_agreement" in failures(small_objects, small_objects * 0)
    assert "min_agreement" in failures(masks[:, 0, 0], masks[[1, *range(1, 40)], 0, 0], "fp32")


def test_sigmoids_near_zero_pass_and_say_that_little_was_checked(tmp_path):
    faint = np.exp(np.random.default_rng(0).normal(-18.4, 0.5, size=(16, 50)))
    verdict = compared(tmp_path, faint, faint.astype(np.float16))
    assert verdict.passed and "only checked to stay there" in verdict.warnings[0]
    assert failures(faint, faint + 1e-3)


def test_a_few_values_have_no_direction():
    random = np.random.default_rng(0)
    angles = random.normal(size=(200, 1))
    assert not failures(angles, angles + random.normal(size=angles.shape) * 0.1, "int8")
    assert failures(angles, -angles, "int8")


def test_a_limit_that_checked_nothing_is_a_warning(tmp_path):
    assert not compared(tmp_path, LOGITS, LOGITS).warnings
    assert not compared(tmp_path, LOGITS, LOGITS, ["y=classes"], ["min_agreement=0.97"]).warnings
    (warning,) = compared(tmp_path, LOGITS, LOGITS, limits=["min_agreement=0.97"]).warnings
    assert "min_agreement checked nothing" in warning and "`kind`" in warning
    numbers = compared(tmp_path, LOGITS.argmax(1), LOGITS.argmax(1), limits=["min_cosine=0.9"])
    assert numbers.worst_cosine is None and "min_cosine checked nothing" in numbers.warnings[0]


def test_a_class_number_that_flips_at_a_tie_is_counted_but_does_not_head_the_verdict(tmp_path):
    numbers = LOGITS.argmax(1)
    flipped = np.where(np.arange(32) == 5, numbers + 1, numbers)
    assert "3.12% of values changed" in describe_verdict(compared(tmp_path, numbers, flipped))
    run = judged({"y": LOGITS, "best": numbers}, {"y": LOGITS, "best": flipped})
    assert run.passed and verdict_of("both", "fp16", [run]).error == 0 and run.outputs[1].error == 1 / 32


def test_a_lost_mask_is_named_and_a_fault_beside_a_mask_is_too(tmp_path):
    masked = np.arange(50) > np.arange(32)[:, None] + 10
    expected = np.where(masked, -np.inf, LOGITS)
    assert compared(tmp_path, expected, LOGITS).causes[0].kind == "mask"
    assert compared(tmp_path, expected, expected * 2).causes[0].kind == "output_scale"


def test_a_sentinel_may_move_only_at_a_tie():
    random = np.random.default_rng(0)
    logits = random.normal(size=(64, 500))
    best = [
        np.where(one >= np.sort(one)[:, -100:-99], one, -1e9) for one in (logits, logits.astype(np.float16).astype("f"))
    ]
    assert ((best[0] == -1e9) != (best[1] == -1e9)).any() and not failures(*best)
    assert failures(best[0], np.where(logits == logits.min(), logits, best[0]))


def test_the_sky_may_move_by_a_pixel_but_not_appear_elsewhere():
    random = np.random.default_rng(0)
    depths, horizons = random.uniform(1, 9, (16, 24, 24)), random.integers(4, 10, 16)
    expected = np.where(np.arange(24)[:, None] < horizons[:, None, None], 1000, depths)
    expected[3, horizons[3], 5] = expected[3, 20, 5] = 2
    assert not failures(expected, changed(expected, (3, horizons[3], 5), 1000))
    assert failures(expected, changed(expected, (3, 20, 5), 1000))


def test_a_kind_takes_an_outputs_other_keys(tmp_path):
    scores = np.random.default_rng(0).random((8, 20)) * 0.4
    assert compared(tmp_path, scores, scores, ["y=labels"]).warnings
    assert not compared(tmp_path, scores, scores, ["y=labels,threshold=0.2"]).warnings


def test_compare_gives_exit_codes_and_starts_without_torch(project):
    for name, array in {"ref": LOGITS, "bad": LOGITS * 2, "one": LOGITS[:1]}.items():
        np.savez(project / f"{name}.npz", logits=array)
    command = [sys.executable, "-X", "importtime", "-c", "from paritygate.cli.app import main; main()", "compare"]
    same = project.run(*command, "ref.npz", "ref.npz", "--precision", "fp32", "--json").ok()
    assert json.loads(same.out)["passed"] and "torch" not in same.err
    for files, code in {("ref", "bad"): 1, ("one", "one"): 2, ("ref", "absent"): 2}.items():
        assert project.cli("compare", *(f"{name}.npz" for name in files), "--precision", "fp16").code == code


@pytest.mark.parametrize("stored_length", [36, 500])
@pytest.mark.parametrize("got", ["pen daily", "open daisy"], ids=["dropped", "replaced"])
def test_the_error_of_a_text_counts_its_edits_and_not_its_padding(got, stored_length):
    sides = (np.stack([as_codes(text, stored_length)] * 16) for text in ("open daily", got))
    assert judged(*sides, kind="sequence").outputs[0].error == pytest.approx(0.1)
