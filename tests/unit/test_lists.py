"""The gate on outputs whose number of rows changes with the data."""

import numpy as np
import pytest

import paritygate
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.reference import Reference, saved_reference
from paritygate.pipeline.gate.runs import judge_run
from paritygate.schemas.params import Output
from tests.judging import failures

RANDOM = np.random.default_rng(0)


def found(count, random=RANDOM):
    """Boxes that keep to cells of their own, and so are far from any tie in NMS."""
    corners = np.c_[random.permutation(30)[:count] * 20, random.uniform(0, 400, count)]
    boxes = np.c_[corners, corners + random.uniform([12, 30], [19, 90], (count, 2))]
    scores = np.sort(random.uniform(0.4, 0.98, count))[::-1]
    return {"boxes": boxes, "scores": scores, "classes": random.integers(0, 9, count)}


def rows(sample, kept):
    return {name: array[kept] for name, array in sample.items()}


def plus(sample, score, box=(700, 0, 800, 100), number=3):
    more = {"boxes": [box], "scores": [score], "classes": [number]}
    both = {name: np.concatenate([array, more[name]]) for name, array in sample.items()}
    return rows(both, np.argsort(-both["scores"]))


def overlapping(iou):
    """A box with that IoU with the one that `plus` adds."""
    return 700, 0, 800, 100 * iou


REFERENCE = [found(count) for count in [0, *RANDOM.integers(6, 20, 29)]] + [plus(found(5), 0.251) for _ in range(2)]
FORMS = {
    "several outputs": lambda one: one,
    "one output": lambda one: {"boxes": np.c_[one["boxes"], one["scores"], one["classes"]]},
    "the class first": lambda one: {"boxes": np.c_[one["classes"], one["scores"], one["boxes"]][None]},
}
WAYS = [
    ("several outputs", {}),
    ("several outputs", {"kind": "detections", "threshold": 0.25}),
    ("one output", {}),
    ("one output", {"kind": "detections"}),
    ("the class first", {}),
]


def judged(expected, got, precision="fp16", way=WAYS[0], indices=range(32)):
    random, noise, form = np.random.default_rng(1), {"fp32": 0, "fp16": 5e-4, "int8": 5e-3}[precision], FORMS[way[0]]

    def noisy(one):
        units = {"boxes": 50, "scores": 1}
        one = one | {name: one[name] + unit * random.normal(0, noise, one[name].shape) for name, unit in units.items()}
        return rows(one, np.argsort(-one["scores"])) if precision == "int8" else one

    reference = saved_reference([form(one) for one in expected], {"boxes": Output(**way[1])})
    return judge_run([reference], [form(noisy(got[at])) for at in indices], indices, merged_limits(precision))


def changed(change, places):
    return [change(one) if at in places else one for at, one in enumerate(REFERENCE)]


# The reference's and the candidate's version of a sample. Each is also tried the other way round.
TIES = {
    "a row at the threshold": (lambda one: plus(one, 0.252), lambda one: one),
    "an IoU at the threshold": (
        lambda one: plus(plus(one, 0.9), 0.6, overlapping(0.449)),
        lambda one: plus(one, 0.9),
    ),
    "two boxes of one thing": (lambda one: plus(one, 0.9), lambda one: plus(one, 0.9, overlapping(0.7))),
    "two classes of a doubtful box": (lambda one: plus(one, 0.45), lambda one: plus(one, 0.45, number=4)),
}


@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize("way", WAYS, ids=str)
def test_a_row_may_come_or_go_at_a_tie(way, precision):
    for name, changes in TIES.items():
        sides = [changed(change, (3, 9)) for change in changes]
        assert judged(*sides, precision, way).passed and judged(*sides[::-1], precision, way).passed, name


def test_a_full_list_may_end_in_another_row_of_that_score():
    full = [rows(one, slice(8)) for one in REFERENCE]
    at = next(at for at, one in enumerate(REFERENCE) if len(one["scores"]) > 12)

    def ending_in(score):
        return [plus(rows(one, slice(7)), score) if place == at else one for place, one in enumerate(full)]

    assert judged(full, ending_in(full[at]["scores"][-1])).passed
    assert not judged(full, ending_in(0.99)).passed


FAULTS = {
    "the best row is lost": lambda one: rows(one, slice(1, None)),
    "a middle row is lost": lambda one: rows(one, np.arange(len(one["scores"])) != 3),
    "nothing is found": lambda one: rows(one, slice(0)),
    "a confident row is added": lambda one: plus(one, 0.8),
    "a row comes twice": lambda one: plus(one, one["scores"][1] - 1e-3, one["boxes"][1] + 0.1, one["classes"][1]),
    "a class is changed": lambda one: one | {"classes": one["classes"] + (np.arange(len(one["scores"])) == 0)},
}


@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize("way", WAYS, ids=str)
def test_one_row_that_is_at_no_tie_fails_and_counts_in_the_error(way, precision):
    clean = judged(REFERENCE, REFERENCE, precision, way)
    for name, fault in FAULTS.items():
        run = judged(REFERENCE, changed(fault, [5]), precision, way)
        assert "on sample 5" in run.problems[0] and not run.passed, name
        assert clean.passed and clean.outputs[0].sample_errors[5] < 0.2 < run.outputs[0].sample_errors[5], name


@pytest.mark.parametrize("settings", [{}, {"kind": "detections"}])
def test_a_list_that_is_padded_to_a_fixed_length_is_held_to_the_same_ties(settings, monkeypatch):
    def padded(one):
        table = FORMS["one output"](one)["boxes"]
        return {"boxes": np.pad(table, [(0, 24 - len(table)), (0, 0)])[None]}

    monkeypatch.setitem(FORMS, "padded", padded)
    way = "padded", settings
    assert judged(REFERENCE, changed(lambda one: rows(one, slice(-1)), [30, 31]), "int8", way).passed
    for name, fault in FAULTS.items():
        assert "on sample 5" in judged(REFERENCE, changed(fault, [5]), "int8", way).problems[0], name


def test_two_samples_of_the_set_are_judged_alike():
    assert judged(REFERENCE, changed(lambda one: rows(one, slice(-1)), [31]), indices=[5, 31]).passed
    assert not judged(REFERENCE, changed(FAULTS["the best row is lost"], [5]), "int8", indices=[5, 31]).passed


EVERYWHERE = {
    "the last row is lost": lambda one: rows(one, slice(-1)),
    "the threshold is lower": lambda one: plus(one, 0.24),
    "the order is reversed": lambda one: rows(one, slice(None, None, -1)),
    "boxes are shifted": lambda one: one | {"boxes": one["boxes"] + 8},
    "scores are lower": lambda one: one | {"scores": one["scores"] * 0.95},
}


@pytest.mark.parametrize("fault", EVERYWHERE)
def test_what_happens_in_every_sample_is_no_tie(fault):
    assert not judged(REFERENCE, changed(EVERYWHERE[fault], range(32))).passed


def test_nms_with_another_threshold_fails():
    sides = (changed(change, range(30)) for change in TIES["an IoU at the threshold"][::-1])
    assert "30 rows added at ties in NMS" in judged(*sides).problems[0]


def one_output(samples):
    return {"y": [FORMS["one output"](one)["boxes"] for one in samples]}


CAUSES = {
    "The score threshold differs": lambda one: rows(one, one["scores"] > 0.5),
    "The limit on rows differs": lambda one: rows(one, slice(10)),
    "Only their order differs": EVERYWHERE["the order is reversed"],
    "No other threshold": FAULTS["the best row is lost"],
}


@pytest.mark.parametrize("said", CAUSES)
def test_a_failure_in_a_list_gets_its_cause(said):
    (cause,) = paritygate.compare(one_output(REFERENCE), one_output(changed(CAUSES[said], range(32))), "fp16").causes
    assert cause.kind == "selection" and said in cause.message


def test_another_iou_threshold_is_named_and_scaled_boxes_are_not_blamed_on_nms():
    sides = (one_output(changed(change, range(30))) for change in TIES["an IoU at the threshold"][::-1])
    assert "NMS's threshold differs" in paritygate.compare(*sides, "fp16").causes[0].message
    doubled = changed(lambda one: one | {"boxes": one["boxes"] * 2}, range(32))
    assert paritygate.compare(one_output(REFERENCE), one_output(doubled), "fp16").causes[0].kind == "output_scale"


def test_the_lowest_score_is_not_taken_for_the_threshold_where_that_is_stated():
    expected = [rows(one, one["scores"] > 0.3) for one in REFERENCE]
    lowest = min(score for one in expected for score in one["scores"])
    got = [rows(one, one["scores"] > lowest) for one in expected]
    assert judged(expected, got).passed and not judged(expected, got, way=WAYS[1]).passed


def test_lists_that_disagree_on_their_rows_fail():
    assert "has shape" in judged(REFERENCE, changed(lambda one: one | {"scores": one["scores"][1:]}, [5])).problems[0]


def test_frames_of_a_few_features_are_no_boxes():
    frames = [{"y": RANDOM.normal(size=(count, 8))} for count in range(20, 40)]
    reversed_ = [{"y": one["y"][::-1]} for one in frames]
    assert not judge_run([saved_reference(frames)], reversed_, range(20), merged_limits("fp16")).passed


def test_a_list_of_single_values_is_compared_in_its_order():
    scores = [{"scores": one["scores"]} for one in REFERENCE[1:]]
    reference, indices, limits = saved_reference(scores), range(len(scores)), merged_limits("fp16")
    assert not reference.refusal()
    assert judge_run([reference], scores, indices, limits).passed
    assert not judge_run([reference], [{"scores": one["scores"][::-1]} for one in scores], indices, limits).passed


def _best_queries(replace):
    """Sorted rows of a box and a score. `replace(rows, random)` changes the candidate's before they are sorted."""
    random = np.random.default_rng(0)
    rows = random.uniform(0.1, 0.9, (24, 200, 5))
    rows[..., 4] = 0.9 * random.uniform(0.3, 1, (24, 200)) ** 12 + 0.02
    rows = np.take_along_axis(rows, np.argsort(-rows[..., 4])[..., None], 1)
    got = rows * (1 + random.normal(0, 3e-4, rows.shape))
    for sample in got:
        replace(sample, random)
    return rows, np.take_along_axis(got, np.argsort(-got[..., 4])[..., None], 1)


def _other_queries(count, among):
    def replace(rows, random):
        rows[random.choice(among, count, replace=False)] = random.uniform(0.1, 0.9, (count, 5)) * [1, 1, 1, 1, 0.2]

    return replace


def test_a_few_faint_queries_may_be_others_in_a_sorted_table():
    assert not failures(*_best_queries(_other_queries(2, np.arange(60, 200))), kind="detections")


@pytest.mark.parametrize(("count", "among"), [(12, np.arange(60, 200)), (1, np.arange(5)), (1, [100])])
def test_many_queries_a_confident_one_or_one_rank_may_not(count, among):
    assert failures(*_best_queries(_other_queries(count, among)), kind="detections")


@pytest.mark.parametrize(("count", "passes"), [(12, True), (40, False)])
def test_one_flat_photo_may_have_more_of_them(count, passes):
    counts = iter([count] + [0] * 23)
    sides = _best_queries(lambda rows, random: _other_queries(next(counts), np.arange(60, 200))(rows, random))
    assert (not failures(*sides, kind="detections")) == passes


@pytest.mark.parametrize(
    ("picks_rows", "score", "passes"),
    [(True, 0.3, True), (True, 0.7, False), (None, 0.3, False), (None, 0.2, True), (False, 0.2, False)],
)
def test_a_query_that_a_top_k_has_picked_may_be_another_unless_the_graph_has_no_such_top_k(picks_rows, score, passes):
    gained = iter([True] + [False] * 23)

    def replace(rows, random):
        if next(gained):
            rows[150] = 0.5, 0.5, 0.05, 0.05, score

    expected, got = ([{"y": rows} for rows in side] for side in _best_queries(replace))
    reference = Reference(expected, range(24), [""] * 24, {"y": Output(kind="detections")}, picks_rows=picks_rows)
    for one in reference, reference.among(range(24)):
        assert judge_run([one], got, range(24), merged_limits("fp16")).passed == passes
