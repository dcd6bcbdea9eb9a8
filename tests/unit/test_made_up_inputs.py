"""Made-up inputs have the form of the samples, and none of their content."""

import numpy as np
import pytest

from paritygate.pipeline.bundle.made_up_inputs import MadeUpInputs
from paritygate.pipeline.data.ports import input_port
from paritygate.schemas.params import Input
from paritygate.schemas.ports import Port

RANDOM = np.random.default_rng(0)


def made(samples, states=(), count=4, **own):
    ports = [
        own.get(name) or Port(name=name, runtime_name=name, shape=list(one.shape), dtype=one.dtype.name)
        for name, one in samples[0].items()
    ]
    vectors = [MadeUpInputs(ports, samples, states).make(number) for number in range(count)]
    assert all(one[name].dtype == first.dtype for one in vectors for name, first in samples[0].items())
    return vectors


def likeness(vectors, samples):
    rows = [one["x"].ravel() for one in vectors], [one["x"].ravel() for one in samples]
    return np.abs(np.corrcoef(*rows)[: len(vectors), len(vectors) :]).max()


@pytest.mark.parametrize("count", [2, 40])
def test_samples_that_are_all_alike_do_not_show_through(count):
    voice = RANDOM.normal(size=(1, 128))
    samples = [{"x": (voice + RANDOM.normal(0, 0.05, voice.shape)).astype("f")} for _ in range(count)]
    assert likeness(made(samples), samples) < 0.3


def test_images_take_only_brightness_contrast_and_colour_from_the_set():
    port = input_port("x", Input.model_validate({"shape": [1, 3, 24, 40], "preprocess": {}}))
    first, second = ([{"x": RANDOM.integers(0, 256, (1, 24, 40, 3), "u1")} for _ in range(8)] for _ in range(2))
    vectors = made(first, x=port)
    assert np.array_equal(vectors[1]["x"], made(second, x=port)[1]["x"]) and vectors[1]["x"].shape == (1, 24, 40, 3)
    assert all(np.abs(np.diff(one["x"][..., ::2].astype(int))).mean() > 10 for one in vectors)


def test_features_keep_their_own_scales():
    scales = np.array([1e-3, 1, 1e3])
    values = np.concatenate(
        [one["x"] for one in made([{"x": RANDOM.normal(5, 1, (1, 3)) * scales} for _ in range(30)])]
    )
    assert (np.abs(values / scales - 5) < 4).all() and len(np.unique(values)) > 8


def test_tokens_are_new_and_padded_as_their_masks_say():
    def sample(length):
        ids = np.pad([101, *RANDOM.choice([500, 700, 900, 20000, 29000], length - 2), 102], (0, 16 - length))[None]
        return {"ids": ids, "mask": (ids > 0).astype(int), "types": (ids > 0) * (np.arange(16) > length // 2)}

    for one in made([sample(length) for length in range(6, 17)]):
        length = one["mask"].sum()
        assert one["ids"][0, [0, length - 1]].tolist() == [101, 102] and np.array_equal(one["ids"] > 0, one["mask"])
        assert not {500, 700, 900, 20000} & set(one["ids"].ravel()) and one["ids"].max() <= 29000
        assert one["types"].any() and not one["types"][0, length:].any()


def test_lengths_and_indices_follow_a_dynamic_axis():
    samples = [
        {"x": RANDOM.normal(size=(n, 4)), "count": np.array([n]), "edges": RANDOM.integers(0, n, (2, 9))}
        for n in range(3, 30)
    ]
    vectors = made(samples)
    assert len({len(one["x"]) for one in vectors}) > 2
    assert all(one["count"] == len(one["x"]) > one["edges"].max() for one in vectors)


def test_an_audio_stream_has_the_sets_level_and_starts_from_zeros():
    port = Port(name="x", runtime_name="x", shape=[1, 160], dtype="float32", sample_rate=16000)
    samples = [{"x": RANDOM.normal(0, 0.05, (300, 1, 160)).astype("f"), "h": np.zeros((1, 8), "f")} for _ in range(3)]
    for one in made(samples, ["h"], x=port):
        assert one["x"].shape == (128, 1, 160) and 0.03 < one["x"].std() < 0.07 and not one["h"].any()


def test_scalars_flags_and_positions():
    samples = [
        {"t": np.array(at / 7), "flag": np.array(at % 2 == 0), "id": np.array(at), "at": np.arange(9)[None]}
        for at in range(8)
    ]
    for one in made(samples):
        assert one["t"].shape == one["flag"].shape == () and 0 <= one["id"] < 8 and 0 <= one["t"] <= 1
        assert np.array_equal(one["at"], samples[0]["at"])
