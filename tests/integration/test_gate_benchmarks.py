"""The gate on both its benchmarks, whole."""

import csv

import numpy as np
import pytest

from benchmarks.gate_kinds import outcome
from benchmarks.made_outputs import FAMILIES
from paritygate.pipeline.judge.compare import compare_files
from tests.judging import failures, judged
from tests.project import SHARED

needs_the_corpus = pytest.mark.skipif(not (SHARED / "gate-corpus").exists(), reason="the measured corpus is absent")


@needs_the_corpus
def test_the_measured_corpus():
    corpus = SHARED / "gate-corpus"
    with (corpus / "cases.csv").open() as file:
        for case in csv.DictReader(file):
            folder = corpus / case["model"]
            verdict = compare_files(folder / "reference.npz", folder / f"{case['case']}.npz", case["precision"])
            assert verdict.passed == (case["expect"] == "pass"), case


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_the_made_up_outputs(family):
    said = {(one.name, one.precision): (outcome(one), one.correct) for one in family(np.random.default_rng(7))}
    assert {key for key, (what, correct) in said.items() if what != ("passed" if correct else "blocked")} == set()


@needs_the_corpus
@pytest.mark.parametrize("noise", [0.15, 0.3])
def test_one_ignored_mask_is_caught_beside_minilms_own_int8_noise(noise):
    names = "reference", "mnnw8", "mnnw8_one_sample_mask"
    expected, got, faulty = (np.load(SHARED / f"gate-corpus/minilm/{name}.npz")["embedding"] for name in names)
    more = (got - expected) * (noise / judged(expected, got, "int8").outputs[0].error - 1)
    assert not failures(expected, got + more, "int8")
    assert "max_outlier_error" in failures(expected, faulty + more, "int8")
