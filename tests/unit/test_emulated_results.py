"""The cache of what the emulator has computed."""

import os

import numpy as np
import pytest

from paritygate import UserError
from paritygate.pipeline.places.emulator.results import SIZE_VARIABLE, Results

COMMAND, BUNDLE = ["qemu", "-cpu", "cortex-a76"], {"model.bin": b"weights", "run.py": b"code"}
SAMPLE = {"x": np.random.default_rng(0).integers(0, 256, 200_000, np.uint8)}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PARITYGATE_CACHE", str(tmp_path))
    monkeypatch.setenv(SIZE_VARIABLE, "1")
    return tmp_path / "emulated"


def keep(bundle=BUNDLE):
    """As a model that gives its input back."""
    results = Results(COMMAND, bundle)
    results.add(results.key_of(({}, SAMPLE)), ({}, SAMPLE))
    results.save()


def found(command=COMMAND, bundle=BUNDLE, sample=SAMPLE):
    results = Results(command, bundle)
    return results.get(results.key_of(({}, sample)))


def test_a_result_is_found_only_for_all_that_ran_and_shows_no_sample(cache):
    keep()
    assert np.array_equal(found()[1]["x"], SAMPLE["x"])
    assert not found(command=[*COMMAND[:2], "cortex-a53"]) and not found(sample={"x": SAMPLE["x"].reshape(2, -1)})
    assert not any(found(bundle=BUNDLE | {name: b"other"}) for name in BUNDLE)
    (file,) = cache.iterdir()
    assert SAMPLE["x"][:16].tobytes() not in file.read_bytes()


@pytest.mark.parametrize("place", [0, 1000, -20, -8, -1])
def test_a_damaged_result_is_computed_again(cache, place):
    keep()
    (file,) = cache.iterdir()
    content = bytearray(file.read_bytes())
    content[place] ^= 0x80
    file.write_bytes(content)
    assert not found()
    keep()
    assert found()


def test_the_results_that_were_used_longest_ago_make_room(cache, monkeypatch):
    bundles = [BUNDLE | {"model.bin": bytes([number])} for number in range(7)]
    for bundle in bundles:
        keep(bundle)
        for file in cache.iterdir():  # a file system's clock may be coarse
            os.utime(file, (0, file.stat().st_mtime - 10))
        assert found(bundle=bundles[0])
    assert [bool(found(bundle=one)) for one in bundles] == [True, False, False, False, True, True, True]
    monkeypatch.setenv(SIZE_VARIABLE, "0")
    assert not found(bundle=bundles[0])
    monkeypatch.setenv(SIZE_VARIABLE, "1 GB")
    with pytest.raises(UserError, match="whole number of megabytes"):
        found()
