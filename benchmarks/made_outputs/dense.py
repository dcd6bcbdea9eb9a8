"""Outputs that are quantities: keypoints, depth, flow, audio and heat maps."""

from collections.abc import Iterator

import numpy as np
from numpy import s_
from scipy.special import expit

from benchmarks.made_outputs.making import PRECISIONS, Case, Random, build, case, changed, noisy, smooth, stored


def keypoints(random: Random) -> Iterator[Case]:
    skeleton = random.uniform(-120, 120, (17, 2))
    points = random.uniform(150, 490, (100, 1, 2)) + skeleton + random.normal(0, 25, (100, 17, 2))
    scores = random.normal(1, 2, (100, 17, 1))
    few, swap = points[:32], [*range(9), 10, 9, *range(11, 17)]
    for precision, pixels in zip(PRECISIONS, (0.3, 6, 45), strict=True):
        got = build(random, points, precision)
        yield case("rounded", True, precision, few, got[:32])
        with_scores = np.dstack([noisy(random, points, precision), expit(noisy(random, scores, precision))])
        yield case("with scores", True, precision, np.dstack([points, expit(scores)]), with_scores)
        yield case(f"one moved by {pixels} pixels", False, precision, few, changed(got[:32], s_[:, 9], add=pixels))
        yield case("left and right swapped", False, precision, few, got[:32, swap])
        yield case("one x moved in a third", False, precision, points, changed(got, s_[:32, 3, 0], add=2 * pixels))


def depth(random: Random) -> Iterator[Case]:
    latent, sky = smooth(random, (24, 1, 48, 64)), smooth(random, (24, 1, 48, 64), 8) > 0.8
    metres = 1 + 9 * expit(latent)
    for precision in PRECISIONS:
        got = stored(1 + 9 * expit(noisy(random, latent, precision)), precision)
        yield case("rounded", True, precision, metres, got)
        yield case("last row zero", False, precision, metres, changed(got, s_[..., -1, :], 0))
        yield case("one corner pixel zero", False, precision, metres, changed(got, s_[..., 0, 0], 0))
        for far in 1000, np.inf:
            with_sky = np.where(sky, far, metres)
            yield case(f"sky of {far}", True, precision, with_sky, np.where(sky, far, got))
            yield case(f"sky of {far}, depths doubled", False, precision, with_sky, np.where(sky, far, 2 * got))
        yield case("sky lost", False, precision, np.where(sky, 1000, metres), got)


def flow(random: Random) -> Iterator[Case]:
    speed = random.lognormal(1, 0.8, (32, 1, 1, 1))
    latent = smooth(random, (32, 2, 40, 40))
    for precision, pixels in zip(PRECISIONS, (0.02, 0.5, 6), strict=True):
        field, got = latent * speed, stored(noisy(random, latent, precision) * speed, precision)
        yield case("slow and fast scenes", True, precision, field, got)
        still = changed(field, s_[:8], times=1e-3)
        yield case("some still scenes", True, precision, still, build(random, still, precision))
        yield case("u and v swapped", False, precision, field, got[:, ::-1])
        yield case("a patch is off", False, precision, field, changed(got, s_[:, 0, 10:13, 20:23], add=pixels))


def audio(random: Random) -> Iterator[Case]:
    tones = np.sin(np.arange(2000) * random.uniform(0.02, 0.5, (40, 5, 1)) + random.uniform(0, 6, (40, 5, 1))).mean(1)
    loudness = np.where(np.arange(40) < 8, 0.004, 0.8)[:, None]
    for precision in PRECISIONS:
        got = build(random, tones, precision)
        yield case("rounded", True, precision, tones, got)
        yield case("whispers among speech", True, precision, tones * loudness, got * loudness)
        yield case("a click at the seam", False, precision, tones, changed(got, s_[:, 1024], add=0.5))
        yield case("last 8 values cut", False, precision, tones, changed(got, s_[:, -8:], 0))
        yield case("one clip is another's", False, precision, tones, changed(got, 5, got[6]))
    louder = changed(stored(tones, "fp16") * loudness, s_[:8], times=6)
    yield case("whispers six times too loud", False, "fp16", tones * loudness, louder)
    images = 128 + 40 * smooth(random, (16, 3, 32, 32))
    as_bytes = [np.round(one).clip(0, 255).astype(np.uint8) for one in (images, noisy(random, images, "fp16"))]
    yield case("spectrogram as bytes", True, "fp16", *as_bytes)
    yield case("bytes with channels reversed", False, "fp16", as_bytes[0], as_bytes[1][:, ::-1])


def near_empty(random: Random) -> Iterator[Case]:
    logits = smooth(random, (48, 1, 48, 48)) - 14
    faint = logits - 4
    for sample in range(0, 48, 3):
        top, left = random.integers(0, 42, 2)
        logits[sample, 0, top : top + 5, left : left + 5] += 17
    for precision in PRECISIONS:
        got = stored(expit(noisy(random, logits, precision)), precision)
        yield case("a few blobs", True, precision, expit(logits), got, "mask")
        yield case("all blobs lost", False, precision, expit(logits), got * 0, "mask")
        yield case("one blob lost", False, precision, expit(logits), changed(got, 3, 0), "mask")
        yield case("a hot pixel", False, precision, expit(logits), changed(got, s_[..., 0, 0], 0.4), "mask")
    yield case("sigmoids near 1e-8", True, "fp16", expit(faint), stored(expit(faint), "fp16"))
    yield case("sigmoids computed around a half", True, "fp32", expit(faint), np.tanh(faint.astype("f") / 2) / 2 + 0.5)
