"""The gate on both its benchmarks, whole."""

import csv

import numpy as np
import pytest

from benchmarks.gate_kinds import outcome
from benchmarks.made_outputs import FAMILIES
from paritygate.pipeline.judge.compare import compare_files
from tests.project import SHARED


@pytest.mark.skipif(not (SHARED / "gate-corpus").exists(), reason="the measured corpus is not beside the checkout")
def test_the_measured_corpus():
    corpus = SHARED / "gate-corpus"
    with (corpus / "cases.csv").open() as file:
        for case in csv.DictReader(file):
            folder = corpus / case["model"]
            verdict = compare_files(folder / "reference.npz", folder / f"{case['case']}.npz", case["precision"])
            assert verdict.passed == (case["expect"] == "pass"), case


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_the_made_up_outputs(family):
    said = {(one.name, one.precision): (outcome(one), one.sound) for one in family(np.random.default_rng(7))}
    assert {key for key, (what, sound) in said.items() if what != ("passed" if sound else "blocked")} == set()
