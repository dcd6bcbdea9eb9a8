"""Each allowance forgives and counts a difference that rounding causes, and does not forgive a similar fault."""

from copy import deepcopy

import numpy as np
import pytest
from numpy import s_
from scipy.special import expit, softmax

import paritygate
from benchmarks.made_outputs.making import changed, smooth
from paritygate.pipeline.gate.alignment import Alignment
from paritygate.pipeline.gate.allowances import ALLOWANCES, DESCRIPTIONS
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.reference import saved_reference
from paritygate.pipeline.report.pages import render_model
from paritygate.pipeline.report.states import GateState
from paritygate.schemas.params import Output
from paritygate.schemas.verdict import Verdict
from tests.judging import judged, switched_off
from tests.project import ROOT

# Each returns the reference, a correct candidate, what it is forgiven, a faulty one, and the gate's settings.


def ctc_timing(random):
    steps = np.insert(np.repeat(random.integers(1, 20, (16, 6)), 2, 1), np.arange(2, 13, 2), 0, 1)
    expected, ends_sooner, loses_a_symbol = (
        softmax(12 * np.eye(20)[one], -1) for one in (steps, changed(steps, s_[:, 1], 0), changed(steps, s_[:, :2], 0))
    )
    return expected, ends_sooner, 32, loses_a_symbol, {"kind": "sequence", "blank": 0}


def sigmoid_noise(random):
    scores = expit(random.normal(-13, 0.2, (16, 20)))
    return scores, scores + 1e-7, scores.size, scores * 0, {"precision": "fp32"}


def integer_rounding(random):
    pixels = (128 + 20 * smooth(random, (16, 3, 32, 32))).astype(np.uint8)
    return pixels, changed(pixels, s_[..., ::8], add=1), pixels.size // 8, pixels + 3, {"precision": "fp32"}


def sentinel_value(random):
    logits, masked = random.normal(size=(16, 30)), np.arange(30) > np.arange(16)[:, None] + 10
    expected, clipped, weak = (np.where(masked, low, logits) for low in (-1e9, -65504, -100))
    return expected, clipped, masked.sum(), weak, {}


def sentinel_tie(random):
    logits = -np.sort(-random.normal(size=(16, 60)))
    logits[:, 20] = logits[:, 19] - 1e-4
    kept = np.arange(60) < random.integers(15, 25, (16, 1))
    kept[3] = np.arange(60) < 20
    expected = np.where(kept, logits, -1e9)
    return expected, changed(expected, (3, 20), logits[3, 20]), 1, changed(expected, (3, 50), logits[3, 50]), {}


def near_tie(random):
    logits = random.normal(size=(16, 400))
    logits[:, :2], logits[:4, 1] = (9, 8.5), 8.999
    swapped = logits[:, [1, 0, *range(2, 400)]]
    return logits, changed(logits, s_[:4], swapped[:4]), 4, changed(logits, s_[4:8], swapped[4:8]), {"kind": "classes"}


def rank_tie(random):
    ranks = np.argsort(random.random((32, 100)))[:, :10]
    next_door, far = ranks.copy(), ranks.copy()
    for sample in range(6):
        next_door[sample, [sample, sample + 1]] = ranks[sample, [sample + 1, sample]]
        far[sample, [sample, sample + 4]] = ranks[sample, [sample + 4, sample]]
    return ranks, next_door, 12, far, {}


def few_ids(random):
    mask = random.integers(0, 9, (16, 40, 40))
    one_pixel, two_rows = changed(mask, s_[range(4), range(4), 0], add=1), changed(mask, s_[3, :2], add=1)
    return mask, one_pixel, 4, two_rows, {"precision": "fp32"}


def single_id(random):
    numbers = random.integers(0, 9, (32, 1))
    return numbers, changed(numbers, 5, add=1), 1, changed(numbers, s_[5:7], add=1), {}


def table(random, rows=40):
    """Samples × rows of a box, a score and a class, the best first."""
    corners, scores = random.uniform(0, 500, (16, rows, 2)), -np.sort(-(random.uniform(0.3, 1, (16, rows)) ** 4))
    return np.dstack([corners, corners + 12, scores, random.integers(0, 9, (16, rows))])


def row_order(random):
    expected = table(random)
    boxes_alone = changed(expected, s_[..., :4], expected[:, ::-1, :4])
    return expected, expected[:, ::-1], 16 * 40, boxes_alone, {"kind": "detections"}


def top_k_tie(random):
    expected = table(random)
    return expected, changed(expected, s_[:2, -1, :4], add=150), 2, changed(expected, s_[:, -1, :4], add=150), {}


def other_query(random):
    expected = table(random, 100)[..., :5]
    faint, confident = (changed(expected, (3, rank), [5, 5, 17, 17, 0.2]) for rank in (70, 0))
    return expected, faint, 1, confident, {"kind": "detections"}


def faint_class(random):
    expected = table(random)
    faint, confident = (changed(expected, s_[:, rank, 5], add=1) for rank in (-3, 0))
    return expected, faint, 16, confident, {"kind": "detections"}


def replaced(samples, place, new):
    return [new if at == place else one for at, one in enumerate(samples)]


def after_nms(random):
    return [rows[rows[:, 4] > 0.25] for rows in table(random, 30)]


def threshold_tie(random):
    found = after_nms(random)
    expected = replaced(found, 3, np.r_[found[3], [[600, 0, 650, 50, 0.2501, 2]]])
    return expected, found, 1, replaced(expected, 3, expected[3][1:]), {}


def nms_tie(random):
    found = after_nms(random)
    better, overlapping, apart = [600, 0, 700, 100, 1, 2], [600, 0, 700, 45, 0.999, 2], [800, 0, 900, 45, 0.999, 2]
    expected, kept, added = (
        replaced(found, 3, np.r_[rows, found[3]]) for rows in ([better], [better, overlapping], [better, apart])
    )
    return expected, kept, 1, added, {}


def speech(random):
    return [random.normal(size=64 * frames) for frames in random.integers(40, 60, 16)]


def silence(random):
    waves = speech(random)
    quiet, noisy = (replaced(waves, 3, np.r_[waves[3], gain * random.normal(size=640)]) for gain in (0.001, 0.5))
    return waves, quiet, 1, noisy, {}


def rounded_duration(random):
    waves = speech(random)
    a_frame, a_word = (replaced(waves, 3, np.delete(waves[3], s_[640 : 640 + steps])) for steps in (64, 400))
    return waves, a_frame, 1, a_word, {}


def run(expected, got, settings):
    if isinstance(expected, list):
        return paritygate.compare({"y": expected}, {"y": got}, "fp16").runs[0]
    return judged(expected, got, **settings)


NAMES = [rule.name for rule in ALLOWANCES]


@pytest.mark.parametrize("name", NAMES)
def test_a_rule_forgives_and_counts_what_would_block_a_correct_build(name):
    expected, correct, count, _, settings = globals()[name](np.random.default_rng(0))
    given = deepcopy([expected, correct])
    result = run(expected, correct, settings)
    assert result.passed and max(output.forgiven.get(name, 0) for output in result.outputs) == count
    np.testing.assert_equal([expected, correct], given)
    with switched_off(name):
        assert not run(expected, correct, settings).passed


@pytest.mark.parametrize("name", NAMES)
def test_a_rule_does_not_forgive_a_fault(name):
    expected, _, _, faulty, settings = globals()[name](np.random.default_rng(0))
    assert not run(expected, faulty, settings).passed
    assert not any(output.forgiven for output in run(expected, expected, settings).outputs)


@pytest.mark.parametrize("example", [ctc_timing, sentinel_value, sentinel_tie, top_k_tie, other_query])
def test_the_checks_get_the_candidates_own_values(example):
    expected, got, _, _, settings = example(np.random.default_rng(0))
    reference = saved_reference([{"y": one} for one in expected], {"y": Output(**settings)})
    samples = reference.outputs, [{"y": one} for one in got]
    sample = Alignment(reference, *samples, reference.indices, merged_limits("fp16")).sample(3)
    np.testing.assert_equal(sample.expected["y"], expected[3])
    np.testing.assert_equal(np.sort(sample.got["y"], 0), np.sort(got[3], 0))


def test_the_terminal_and_the_reports_show_the_counts():
    expected, got, *_ = near_tie(np.random.default_rng(0))
    verdict = paritygate.compare({"y": expected}, {"y": got}, "fp16", outputs={"y": {"kind": "classes"}})
    assert 'Forgiven: near_tie 4 in "y"' in str(verdict)
    assert "near_tie" in verdict.report and DESCRIPTIONS["near_tie"] in verdict.report
    assert "near_tie 4 in" in render_model("net", [GateState("mnn", verdict)], ".md").replace("\\", "")
    older = verdict.model_dump()
    del older["runs"][0]["outputs"][0]["forgiven"]
    assert Verdict.model_validate(older).runs[0].outputs[0].forgiven == {}


def test_the_manual_lists_every_rule():
    page = (ROOT / "docs/gate.md").read_text()
    assert [name for name in DESCRIPTIONS if f"| `{name}` |" not in page] == []
