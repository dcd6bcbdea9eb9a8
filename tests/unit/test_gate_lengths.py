"""Audio and tokens whose length the model computes, through `paritygate.compare`."""

import numpy as np
import pytest

import paritygate

RANDOM, HOP = np.random.default_rng(0), 64


def speech(frames):
    wave = np.convolve(RANDOM.normal(size=frames * HOP), np.ones(9) / 9, "same")
    return np.r_[wave, 1e-3 * RANDOM.normal(size=8 * HOP)].astype("f")


WAVES = [speech(frames) for frames in RANDOM.integers(30, 50, 16)]


def compared(change, precision="fp16", count=2, expected=WAVES):
    got = [change(one) if at < count else one for at, one in enumerate(expected)]
    return paritygate.compare({"y": expected}, {"y": got}, precision)


CORRECT = {
    "a frame more": lambda wave: np.insert(wave, 10 * HOP, wave[9 * HOP : 10 * HOP]),
    "a frame less": lambda wave: np.delete(wave, slice(10 * HOP, 11 * HOP)),
    "less silence": lambda wave: wave[: -6 * HOP],
    "more silence": lambda wave: np.r_[wave, np.zeros(7 * HOP)],
}
FAULTS = {
    "the end is lost": lambda wave: wave[: -11 * HOP],
    "the start is lost": lambda wave: wave[4 * HOP :],
    "a word is lost": lambda wave: np.delete(wave, slice(10 * HOP, 14 * HOP)),
    "it ends in noise": lambda wave: np.r_[wave, RANDOM.normal(size=4 * HOP) / 3],
    "it ends in a click": lambda wave: np.r_[wave, 3 * RANDOM.normal(size=HOP)],
    "nothing is left": lambda wave: wave[:0],
}


@pytest.mark.parametrize("name", CORRECT)
def test_a_rounded_duration_or_silence_passes_in_a_few_samples_below_fp32(name):
    assert compared(CORRECT[name]).passed and compared(CORRECT[name], "int8").passed
    assert not compared(CORRECT[name], "fp32").passed and not compared(CORRECT[name], count=16).passed


@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize("name", FAULTS)
def test_what_is_lost_or_added_fails_and_counts_in_the_error(name, precision):
    verdict = compared(FAULTS[name], precision, count=1)
    assert not verdict.passed and verdict.error > 0.04 and "on sample 0" in verdict.runs[0].problems[0]


def test_missing_tokens_are_changed_decisions_and_padding_is_not():
    lines = [RANDOM.integers(1, 900, count) for count in RANDOM.integers(40, 60, 16)]
    assert compared(lambda line: np.r_[line, [0] * 5], expected=lines).error == 0
    assert compared(lambda line: line[:-1], expected=lines).error > 0
    assert not compared(lambda line: line[:-4], count=1, expected=lines).passed


def test_the_lists_may_be_plain_and_must_have_as_many_samples():
    boxes = [[[0, 0, 9, 9, 0.9], [20, 5, 30, 9, 0.5]], [], [[4, 4, 7, 19, 0.7]]]
    assert paritygate.compare({"y": boxes}, {"y": boxes}).passed
    with pytest.raises(paritygate.UserError, match="y has 3, z has 2"):
        paritygate.compare({"y": boxes, "z": boxes[:2]}, {"y": boxes})
