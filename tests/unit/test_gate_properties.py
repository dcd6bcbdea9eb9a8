"""What must hold of the gate for any outputs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import s_
from scipy.special import expit

from benchmarks.made_outputs.making import NOISE, PRECISIONS, changed, noisy
from tests.judging import failures, judged

randoms = st.integers(0, 2**16).map(np.random.default_rng)
precisions = st.sampled_from(PRECISIONS)
lower_precisions = st.sampled_from(PRECISIONS[1:])
sentinels = st.sampled_from([-np.inf, float(np.finfo("f").min), -1e9, -1e4, 1000, 65504, np.inf])
fewer = settings(max_examples=15)  # for the properties whose examples take longest
JUST_TOO_MUCH = {"fp32": 0.001, "fp16": 0.055, "int8": 0.6}  # past `max_error`, and within `max_sample_error`


def figures(run):
    return {check.name: check.value for check in run.outputs[0].checks}


@given(randoms, precisions, sentinels, st.integers(1, 300), st.sampled_from([1, 3, 30]))
def test_constant_columns_change_no_figure(random, precision, sentinel, count, gain):
    expected = random.normal(size=(16, 40)) * 3
    got, columns = noisy(random, expected, precision, gain), np.full((16, count), sentinel)
    beside = judged(np.hstack([expected, columns]), np.hstack([got, columns]), precision)
    assert figures(beside) == pytest.approx(figures(judged(expected, got, precision)), rel=2e-3)


@given(randoms, precisions, sentinels, st.floats(0.05, 0.8), st.sampled_from(["tensor", "classes"]))
def test_a_mask_changes_no_verdict_about_the_other_values(random, precision, sentinel, share, kind):
    values, masked = random.normal(size=(24, 120)) * 3, random.random((24, 120)) < share
    expected = np.where(masked, sentinel, values)
    assert not failures(
        expected, np.where(masked, sentinel, noisy(random, values, precision, 0.3)), precision, kind=kind
    )
    wrong = values + random.normal(size=values.shape) * 3 * JUST_TOO_MUCH[precision]
    assert "max_error" in failures(expected, np.where(masked, sentinel, wrong), precision, kind=kind)
    assert failures(expected, values, precision, kind=kind)


def faulty_set(random, fault, precision, count):
    """A function that draws correct samples, `count` samples of which some have the fault, and their kind."""

    def draw(count):
        if fault == "lost scores":
            logits = changed(random.normal(-6, 1, (count, 3, 60)), s_[np.arange(count), 1, np.arange(count) % 60], 2)
            boxes = random.uniform(20, 600, (count, 4, 60))
            got = np.hstack([noisy(random, boxes, precision), expit(noisy(random, logits, precision))])
            return np.hstack([boxes, expit(logits)]), got
        if fault in ("first token", "one line of tokens"):
            return (ids := random.integers(1, 5000, (count, 30))), ids.copy()
        values = random.normal(size=(count, 12, 10))
        values += 8 * np.eye(10)[random.integers(0, 10, (count, 12))] if fault == "misread" else 0
        return values, noisy(random, values, precision)

    expected, got = draw(count)
    got = {
        "noise": lambda: got + random.normal(size=got.shape) * JUST_TOO_MUCH[precision],
        "one place": lambda: changed(got, s_[:, 3, 4], add=25 * max(NOISE[precision], 1e-4)),
        "another's output": lambda: changed(got, 0, got[1]),
        "lost scores": lambda: changed(got, s_[0, 4:], 0),
        "misread": lambda: changed(got, s_[:4, 5], np.roll(got[:4, 5], 1, -1)),
        "first token": lambda: changed(got, s_[:, 0], 7),
        "one line of tokens": lambda: changed(got, 0, got[1]),
    }[fault]()
    return draw, expected, got, {"lost scores": "detections", "misread": "sequence"}.get(fault, "tensor")


@pytest.mark.parametrize(
    "fault", ["noise", "one place", "another's output", "lost scores", "misread", "first token", "one line of tokens"]
)
@fewer
@given(randoms, precisions, st.integers(16, 32), st.integers(2, 250))
def test_adding_correct_samples_never_turns_a_failure_into_a_pass(fault, random, precision, count, added):
    draw, expected, got, kind = faulty_set(random, fault, precision, count)
    assert failures(expected, got, precision, kind=kind)
    (more, correct), order = draw(added), random.permutation(count + added)
    assert failures(
        np.concatenate([expected, more])[order], np.concatenate([got, correct])[order], precision, kind=kind
    )


@given(randoms, st.floats(10, 1000))
def test_louder_samples_do_not_hide_a_fault_in_quiet_ones(random, loudness):
    quiet, loud = random.normal(size=(8, 200)), random.normal(size=(24, 200)) * loudness
    expected, rounded = np.vstack([quiet, loud]), loud.astype(np.float16)
    assert failures(expected, np.vstack([quiet[::-1] * 2, rounded]))
    assert not failures(expected, expected + random.normal(size=expected.shape) * loudness * 1e-3)


@given(randoms, precisions, st.sampled_from([(17, 2), (1000,), (2, 40, 40)]), st.floats(0.6, 1), st.booleans())
def test_a_fault_in_one_place_is_not_noise(random, precision, shape, share, upwards):
    expected = random.normal(size=(32, *shape)) * 50 + 300
    got, place = noisy(random, expected, precision), tuple(int(random.integers(length)) for length in shape)
    assert not failures(expected, got, precision)
    shift = 50 * {"fp32": 0.002, "fp16": 0.04, "int8": 0.7}[precision] * (1 if upwards else -1)
    moved = changed(got, (s_[: int(32 * share) + 2], *place), add=shift)
    (check,) = [check for check in judged(expected, moved, precision).outputs[0].checks if not check.passed]
    assert check.name == "max_systematic_error" and f"element {list(place)} is" in check.where
    # The same errors, each at another place, are what noise can be.
    scattered = changed(got.reshape(32, -1), s_[np.arange(32), np.arange(32) * 7 % got[0].size], add=shift)
    assert not failures(expected, scattered.reshape(got.shape), precision)


@given(randoms, lower_precisions, st.integers(12, 24))
def test_noise_that_repeats_with_its_input_is_no_fault_and_hides_none(random, precision, alike):
    pages = random.normal(size=(24 - alike + 2, 40, 40))
    order = np.append(np.zeros(alike, int), np.arange(1, len(pages)))
    noise = {"fp16": 0.005, "int8": 0.06}[precision]
    got = (pages + random.standard_t(6, pages.shape) * noise)[order]
    assert "max_systematic_error" not in failures(pages[order], got, precision)
    assert "max_systematic_error" in failures(pages[order], changed(got, s_[:, 3, 4], add=100 * noise), precision)


def detector(random, rows, precision):
    """The best rows of the reference and of a correct build: four corners, a score and a class."""
    corners, logits = random.uniform(0, 600, (12, 800, 2)), random.normal(-3, 1.5, (12, 800))
    boxes, classes = (
        np.dstack([corners, corners + random.uniform(40, 90, corners.shape)]),
        random.integers(0, 9, (12, 800)),
    )
    return [
        np.take_along_axis(np.dstack([boxes, expit(one), classes]), np.argsort(-one)[:, :rows, None], 1)
        for one in (logits, noisy(random, logits, precision))
    ]


def in_three(rows):
    return {"y": rows[..., :4], "scores": rows[..., 4], "labels": rows[..., 5].astype(int)}


@fewer
@given(randoms, lower_precisions, st.integers(10, 100), st.sampled_from([np.asarray, in_three]))
def test_rows_are_matched_as_a_set_and_a_tie_at_the_cut_off_is_no_fault(random, precision, rows, form):
    expected, got = detector(random, rows, precision)
    assert not failures(form(expected), form(got), precision)
    shuffled = got[:, random.permutation(rows)]
    assert not failures(form(expected), form(shuffled), precision, kind="detections")
    halved = changed(got, s_[..., 4], times=0.5)
    for wrong in halved, changed(got, s_[:, 0], got[:, 1]), changed(got, s_[..., :4], got[:, ::-1, :4]):
        assert failures(form(expected), form(wrong), precision, kind="detections")


def test_only_detections_may_lose_their_sorting():
    expected, got = detector(np.random.default_rng(0), 50, "fp16")
    assert failures(expected, got[:, ::-1]) and not failures(expected, got[:, ::-1], kind="detections")


@given(randoms, precisions, st.sampled_from([1, 20]))
def test_boxes_and_scores_in_separate_outputs_move_together(random, precision, classes):
    boxes, logits = random.uniform(0.1, 0.9, (8, 1, 40, 4)), random.normal(-2, 2, (8, 1, 40, classes))
    expected, order = {"y": boxes, "logits": logits}, random.permutation(40)
    got = {name: noisy(random, one, precision, 0.3)[:, :, order] for name, one in expected.items()}
    assert not failures(expected, got, precision, kind="detections")
    assert failures(expected, got | {"logits": logits}, precision, kind="detections")


@given(randoms, precisions, st.sampled_from([(), (1,), (30,), (12, 12)]), st.floats(0, 0.3), st.booleans())
def test_renumbering_the_classes_changes_no_verdict(random, precision, shape, share, as_floats):
    expected = random.integers(0, 20, (40, *shape))
    got = np.where(random.random(expected.shape) < share**2, random.integers(0, 20, expected.shape), expected)
    numbers = random.choice(50_000, 20, replace=False).astype(float if as_floats else int)
    plain, renumbered = judged(expected, got, precision), judged(numbers[expected], numbers[got], precision)
    assert figures(plain) == figures(renumbered) and "min_cosine" not in figures(plain)
    assert failures(expected + 5000, expected + 5001, precision)


@fewer
@given(randoms, lower_precisions, st.booleans())
def test_a_sequence_is_compared_whole_and_decoded(random, precision, as_ids):
    letters = random.integers(1, 10, (32, 15, 1))
    steps, later = (np.where(np.arange(4) == at, letters, 0).reshape(32, 60) for at in (1, 2))
    misread = changed(steps, s_[np.arange(32), random.integers(0, 15, 32) * 4 + 1], add=1)
    expected, later, misread = (one if as_ids else np.eye(11)[one] * 8.5 for one in (steps, later, misread))
    decisions = {"min_agreement", "max_systematic_error"} if as_ids else {"min_agreement"}
    for blank in None, 0:
        assert decisions & set(failures(expected, misread, precision, kind="sequence", blank=blank))
    assert "min_agreement" in failures(expected, later, precision, kind="sequence")
    assert "min_agreement" not in failures(expected, later, precision, kind="sequence", blank=0)


@given(randoms, precisions, st.sampled_from(["labels", "mask", "detections"]), st.floats(1e-4, 0.2))
def test_a_check_that_had_nothing_to_check_says_so(random, precision, kind, highest):
    scores = random.random((8, 1, 30, 6)) * highest
    (output,) = judged(scores, scores, precision, kind=kind, threshold=0.25).outputs
    assert output.exact_agreement is None and not any("agreement" in check.name for check in output.checks)
    assert "no decision was compared" in output.unchecked[0]
