"""Each metric against its reference implementation, and the interval against simulation."""

import jiwer
import numpy as np
import pytest
from PIL import Image
from scipy.stats import spearmanr
from sklearn import metrics
from sklearn.neighbors import NearestNeighbors

import paritygate
from paritygate.pipeline.gate.metrics import interval
from paritygate.pipeline.runtime.images import fit_pixels
from tests.scoring import SIDE, figures, sample_index, scored, write_csv

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def noisy(values, amount, seed=1):
    return (values + np.random.default_rng(seed).normal(0, amount, values.shape)).astype(np.float32)


def classifier(count=120, classes=10):
    truth = np.random.default_rng(0).integers(0, classes, count)
    expected = noisy(2.0 * np.eye(classes)[truth], 1)[:, None]
    return truth, expected, noisy(expected, 0.5, 2)


def test_top_1_and_top_5(tmp_path):
    truth, expected, got = classifier()
    metric = scored(expected, got, kind="classes", labels=write_csv(tmp_path / "labels.csv", truth))
    for side, scores in ("reference", expected), ("candidate", got):
        wanted = {f"top-{k}": metrics.top_k_accuracy_score(truth, scores[:, 0], k=k) for k in (1, 5)}
        assert figures(metric, side) == pytest.approx(wanted)
    assert metric.drop == pytest.approx(metric.reference - metric.candidate)
    assert [example.lost for example in metric.examples] == [1, 1, 1]


def test_with_no_labels_the_reference_is_the_truth():
    _, expected, got = classifier()
    metric = scored(expected, got, kind="classes")
    assert (metric.against, metric.reference) == ("reference", 1)
    assert metric.candidate == pytest.approx(np.mean(expected.argmax(-1) == got.argmax(-1)))


def test_a_batch_is_taken_apart_and_its_filling_counts_once(tmp_path):
    truth, expected, got = classifier(10)
    labels, index = write_csv(tmp_path / "labels.csv", truth), sample_index([f"{at}.png" for at in range(10)], batch=4)
    batched = (np.resize(one, (3, 4, 10)) for one in (expected, got))
    metric = scored(*batched, index, kind="classes", labels=labels)
    assert metric.samples == 10 and figures(metric) == figures(scored(expected, got, kind="classes", labels=labels))


def test_class_numbers_and_a_single_logit(tmp_path):
    truth, expected, got = classifier(classes=2)
    labels, wanted = write_csv(tmp_path / "labels.csv", truth), np.mean(got[:, 0].argmax(1) == truth)
    for read in (lambda scores: scores.argmax(-1)), np.diff:
        assert scored(read(expected), read(got), kind="classes", labels=labels).candidate == pytest.approx(wanted)


@pytest.mark.parametrize("form", ["separated", "spaces", "one-hot", "rows"])
def test_f1(form, tmp_path):
    names, truth = np.array(["ant", "bee", "cat", "dog"]), np.random.default_rng(0).random((60, 4)) < 0.4
    got, path = noisy(truth - 0.5, 0.5), tmp_path / "tags.csv"
    if form == "one-hot":
        write_csv(path, [",".join(map(str, row.astype(int))) for row in truth], "file," + ",".join(names))
    elif form == "rows":
        path.write_text("".join(f"{at}.png,{one}\n" for at, row in enumerate(truth) for one in [*names[row], ""]))
    else:
        write_csv(path, [("|" if form == "separated" else " ").join(names[row]) for row in truth])
    wanted = [metrics.f1_score(truth, got > 0, average=average) for average in ("micro", "macro")]
    assert list(figures(scored(got[:, None], got[:, None], kind="labels", labels=path)).values()) == pytest.approx(
        wanted
    )


def test_mean_iou_leaves_out_what_is_to_be_ignored(tmp_path):
    truth = np.random.default_rng(0).integers(0, 4, (6, SIDE, SIDE))
    scores = noisy(np.eye(4)[truth].transpose(0, 3, 1, 2)[:, None], 0.4)
    truth[:, :9] = 255
    for at, mask in enumerate(truth.astype(np.uint8)):
        picture = Image.fromarray(mask)
        picture.putpalette(np.random.default_rng(0).bytes(768))
        picture.save(tmp_path / f"{at}_mask.png")
    pairs = truth[:, 9:], scores[:, 0, :, 9:].argmax(1)
    each = [
        metrics.jaccard_score(one.ravel(), other.ravel(), average="macro") for one, other in zip(*pairs, strict=True)
    ]
    wanted = [metrics.jaccard_score(*map(np.ravel, pairs), average="macro"), min(each)]
    assert list(figures(scored(scores, scores, kind="mask", labels=tmp_path)).values()) == pytest.approx(wanted)


@pytest.mark.parametrize("resize", ["stretch", "letterbox", "center_crop"])
def test_a_black_and_white_mask_follows_the_photo_into_the_input(resize, tmp_path):
    photos, outputs = [(300, 120), (90, 200), (128, 128)], []
    index = sample_index([f"{at}.jpg" for at in range(3)], photos, resize=resize, pad_value=0, crop_fraction=0.8)
    for at, (width, height) in enumerate(photos):
        mask = np.zeros((height, width), np.uint8)
        mask[height // 4 : height * 3 // 5, width // 3 : width * 3 // 4] = 255
        Image.fromarray(mask).convert("RGB").save(tmp_path / f"{at}.png")
        outputs.append(
            fit_pixels(mask, SIDE, SIDE, index.inputs[0].pixels.resize.model_dump())[None, None, ..., 0] - 127.5
        )
    assert figures(scored(outputs, outputs, index, kind="mask", labels=tmp_path))["worst sample's IoU"] > 0.87


def ctc(texts, alphabet, steps=40):
    """Scores with the blank first, and a blank after each symbol."""
    numbers = np.zeros((len(texts), steps), int)
    for row, text in zip(numbers, texts, strict=True):
        row[: 2 * len(text) : 2] = [alphabet.index(symbol) + 1 for symbol in text]
    return noisy(9.0 * np.eye(len(alphabet) + 1)[numbers], 0.1)[:, None]


@pytest.mark.parametrize("separator", ["\n", "\r\n", ""])
def test_error_rates_with_an_alphabet_as_paddleocr_keeps_it(separator, tmp_path):
    truth, read = ["a bad cab", "dab", "é cab, a", "add"], ["a bed cab", "dab", "écab, a", "ad"]
    (tmp_path / "keys.txt").write_bytes(separator.join("abcdeé,").encode())
    labels = write_csv(tmp_path / "lines.csv", [f'"{text}"' for text in truth])
    sides = (ctc(texts, "abcdeé, ") for texts in (truth, read))
    metric = scored(*sides, kind="sequence", blank=0, labels=labels, names=tmp_path / "keys.txt")
    rate = jiwer.cer(truth, read)
    wanted = {"characters right": 1 - rate, "CER": rate, "WER": jiwer.wer(truth, read), "lines right": 0.25}
    assert figures(metric) == pytest.approx(wanted) and metric.reference == 1
    assert (metric.examples[0].truth.text, metric.examples[0].candidate.text) == ("add", "ad")


def test_a_wrong_line_is_named_by_its_symbols():
    expected = ctc(["abc", "cab", "bca", "ab", "ca", "cc"] * 4, "abc")
    got = expected.copy()
    got[..., 2] -= 12
    verdict = paritygate.compare(
        expected, got, outputs={"output": {"kind": "sequence", "blank": 0, "names": list("abc")}}
    )
    assert 'the score of "b"' in str(verdict) and "index 2" not in str(verdict)
    assert verdict.runs[0].outputs[0].worst_samples[0].reference_answer in (
        '"abc"',
        '"cab"',
        '"bca"',
        '"ab"',
        '"ca"',
        '"cc"',
    )
    assert "<mark>b</mark>" in verdict.report


def test_recall(tmp_path):
    identities = np.arange(90) // 3
    vectors = noisy(np.random.default_rng(0).normal(size=(30, 16))[identities], 0.8)
    labels = write_csv(tmp_path / "people.csv", [f"person {one}" for one in identities], "image,identity")
    nearest = NearestNeighbors(n_neighbors=5, metric="cosine").fit(vectors).kneighbors()[1]
    hits = identities[nearest] == identities[:, None]
    wanted = {"recall@1": hits[:, 0].mean(), "recall@5": hits.any(1).mean()}
    assert figures(scored(vectors, vectors, kind="embedding", labels=labels)) == pytest.approx(wanted)
    assert scored(vectors, np.ones_like(vectors), kind="embedding", labels=labels).candidate == 0
    assert scored(vectors, vectors, kind="embedding").candidate == 1


def test_rank_correlation_within_groups(tmp_path):
    relevance = np.random.default_rng(0).integers(0, 4, (8, 6))
    scores = noisy(relevance, 1)
    rows = [f"q{at // 6},{one}" for at, one in enumerate(relevance.ravel())]
    labels, flat = write_csv(tmp_path / "judged.csv", rows, "file,query,relevance"), scores.reshape(-1, 1, 1)
    wanted = np.mean([spearmanr(*pair).statistic for pair in zip(scores, relevance, strict=True)])
    assert scored(flat, flat, kind="ranking", labels=labels).candidate == pytest.approx(wanted)
    other = noisy(flat, 0.5, 3)
    assert scored(flat, other, kind="ranking").candidate == pytest.approx(spearmanr(flat.ravel(), other.ravel())[0])


@pytest.mark.parametrize(
    ("count", "lost", "gained"), [(20, 0.05, 0), (50, 0.02, 0.01), (200, 0.1, 0.05), (1000, 0.02, 0.01)]
)
def test_the_interval_covers_the_true_drop_and_is_not_much_wider_than_it_must_be(count, lost, gained):
    changes = np.random.default_rng(0).choice([1, -1, 0], (400, count), p=[lost, gained, 1 - lost - gained])
    subsets = interval.subsets(count)[1:]
    margins = np.array([interval.margin([row[subset].mean() for subset in subsets], count) for row in changes])
    assert np.mean(np.abs(changes.mean(1) - (lost - gained)) <= margins) >= 0.94
    assert margins.mean() < 2 * 1.96 * changes.mean(1).std()


def test_limits_block_and_a_small_set_is_said_to_be_small(tmp_path):
    truth, expected, _ = classifier(40)
    np.save(tmp_path / "labels.npy", truth)
    outputs = {"output": {"kind": "classes", "labels": str(tmp_path / "labels.npy")}}
    passed = paritygate.compare(expected, expected, outputs=outputs, gate={"max_metric_drop": 0.01, "min_metric": 0.3})
    assert passed and "40 samples are too few to show a drop of 0.01" in passed.warnings[0]
    assert "About 320 would" in passed.warnings[0]
    assert not paritygate.compare(expected, expected, outputs=outputs, gate={"max_metric_drop": 0.1}).warnings
    missed = paritygate.compare(expected, expected, outputs=outputs, gate={"min_metric": 0.99})
    assert not missed and [cause.kind for cause in missed.causes] == ["reference_metric"]


def test_ties_that_the_gate_forgives_still_count_in_the_metric():
    expected = classifier(40)[1]
    expected[:4, 0, :2] = 9, 8.999
    got = expected.copy()
    got[:4, 0, 0] = 8.998
    assert paritygate.compare(expected, got, outputs={"output": {"kind": "classes"}})
    verdict = paritygate.compare(expected, got, outputs={"output": {"kind": "classes"}}, gate={"max_metric_drop": 0.05})
    assert not verdict and verdict.metric == 0.9 and [cause.kind for cause in verdict.causes] == ["metric_drop"]


def test_a_limit_with_no_metric_is_warned_of():
    expected = classifier()[1]
    assert "min_metric checked nothing" in paritygate.compare(expected, expected, gate={"min_metric": 0.5}).warnings[0]
