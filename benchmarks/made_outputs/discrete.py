"""Outputs that stand for choices: masked logits, integer masks, class numbers, token ids and lines of text."""

from collections.abc import Iterator

import numpy as np
from numpy import s_

from benchmarks.made_outputs.making import PRECISIONS, Case, Random, build, case, changed, noisy, smooth, stored


def masked_logits(random: Random) -> Iterator[Case]:
    logits, lengths = random.normal(size=(32, 80)) * 3, random.integers(10, 70, (32, 1))
    logits[np.arange(32), random.integers(0, 10, 32)] += 12
    masked = np.arange(80) >= lengths
    for precision, low in zip(PRECISIONS, (-np.inf, -1e9, -1e4), strict=True):
        expected, got = np.where(masked, low, logits), build(random, logits, precision)
        correct = np.where(masked, low, got)
        yield case(f"mask of {low:g}", True, precision, expected, correct, "classes")
        yield case("other samples' logits", False, precision, expected, np.where(masked, low, got[::-1]), "classes")
        yield case("logits doubled", False, precision, expected, np.where(masked, low, 2 * got))
        yield case("mask one too short", False, precision, expected, np.where(np.arange(80) > lengths, low, got))
        yield case("one sample unmasked", False, precision, expected, changed(correct, 7, got[7]), "classes")
    expected, got = np.where(masked, np.finfo("f").min, logits), build(random, logits, "fp16")
    yield case("mask overflows to -inf", True, "fp16", expected, np.where(masked, -np.inf, got), "classes")
    yield case("mask clipped to fp16", True, "fp16", expected, np.where(masked, -65504, got), "classes")
    added = logits - 1e4 * masked
    yield case("mask added", True, "fp16", added, stored(added, "fp16"), "classes")
    yield case("mask added, logits negated", False, "fp16", added, stored(-logits - 1e4 * masked, "fp16"))


def integer_masks(random: Random) -> Iterator[Case]:
    scores = smooth(random, (32, 6, 64, 64), 6)
    scores[:, 0] += 1
    scores[:, 5] = -9
    for sample in range(0, 32, 2):
        top, left = random.integers(0, 58, 2)
        scores[sample, 5, top : top + 4, left : left + 4] = 9
    mask = scores.argmax(1)
    for precision in PRECISIONS:
        moved = noisy(random, scores, precision, 0.5)
        got = moved.argmax(1)
        yield case("ties at the borders", True, precision, mask, got, "mask")
        yield case("the same as floats", True, precision, mask.astype(float), got.astype(float))
        yield case("as booleans", True, precision, mask > 0, got > 0)
        yield case("a small class is never predicted", False, precision, mask, moved[:, :5].argmax(1), "mask")
        yield case("one mask is another's", False, precision, mask, changed(got, 4, got[5]))
        yield case("one pixel always wrong", False, precision, mask, changed(got, s_[:, 0, 0], 4 - mask[:, 0, 0] // 4))


def class_numbers(random: Random) -> Iterator[Case]:
    logits = random.normal(size=(200, 30))
    logits[np.arange(200), np.arange(200) % 30] += 4
    number = logits.argmax(1)[:, None]
    for precision in PRECISIONS[1:]:
        got = noisy(random, logits, precision).argmax(1)[:, None]
        yield case("argmax of noisy logits", True, precision, number, got, "classes")
        yield case("one tie in 32", True, precision, number[:32], changed(number[:32], 29, 0), "classes")
        yield case("off by one", False, precision, number + 500, got + 501)
        yield case("one class read as another", False, precision, number, np.where(got == 7, 8, got), "classes")
    ranked = [np.argsort(-one, 1)[:, :10] for one in (logits, noisy(random, logits, "fp16"))]
    yield case("ten best classes", True, "fp16", *ranked)
    yield case("ten best, the first left out", False, "fp16", ranked[0], np.argsort(-logits, 1)[:, 1:11])


def tokens(random: Random) -> Iterator[Case]:
    logits = random.normal(size=(32, 100, 200))
    np.put_along_axis(logits, random.integers(0, 200, (32, 100, 1)), 4, 2)
    ids, anywhere = logits.argmax(2) * 25 + 3, s_[np.arange(32), random.integers(0, 100, 32)]
    for precision in PRECISIONS[1:]:
        got = noisy(random, logits, precision, 0.5).argmax(2) * 25 + 3
        yield case("a few ties", True, precision, ids, got)
        yield case("a few ties, as a sequence", True, precision, ids, got, "sequence")
        yield case("last token always wrong", False, precision, ids, changed(got, s_[:, -1], 2))
        yield case("one wrong token in every line", False, precision, ids, changed(got, anywhere, add=1), "sequence")
        yield case("shifted by a step", False, precision, ids, np.roll(got, 1, 1))


def text_lines(random: Random) -> Iterator[Case]:
    written = random.integers(0, 30, (200, 24))
    steps = np.eye(30)[written] * 8 + random.normal(size=(200, 24, 30))
    for precision in PRECISIONS[1:]:
        got = build(random, steps, precision)
        anywhere = s_[np.arange(200), random.integers(0, 24, 200)]
        misread = changed(got, anywhere, np.roll(got[anywhere], 1, 1))
        yield case("read the same", True, precision, steps, got, "sequence")
        yield case("one wrong character in every line", False, precision, steps, misread, "sequence")
        yield case("the same in 8 lines of 200", False, precision, steps, changed(got, s_[:8], misread[:8]), "sequence")
