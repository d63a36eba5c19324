import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics as sk
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression, RidgeClassifier

from tests.synthetic import make_multiclass, make_multilabel
from viewfuse import metrics

RANKING = [
    metrics.ranking_loss,
    metrics.one_error,
    metrics.label_coverage,
    metrics.ranking_average_precision,
]


@pytest.fixture
def tied():
    """Rankable rows whose scores tie often."""
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=(200, 7))
    truth[:, 2] = 1 - truth[:, 5]
    return truth, rng.integers(4, size=truth.shape) / 4


@pytest.mark.parametrize("metric", [*RANKING, metrics.hamming_loss])
def test_a_weight_counts_as_that_many_copies_of_the_row(metric, tied):
    truth, score = tied[0].astype(float), tied[1] > 0.3
    truth[::3, 0], truth[:5] = np.nan, 0
    copies = np.arange(len(truth)) % 4
    expected = metric(truth.repeat(copies, axis=0), score.repeat(copies, axis=0).astype(int))
    assert metric(truth, score.astype(int), sample_weight=copies) == pytest.approx(expected)


def test_ranking_agrees_with_scikit_learn_under_ties(tied):
    assert metrics.ranking_loss(*tied) == pytest.approx(sk.label_ranking_loss(*tied))
    precision = sk.label_ranking_average_precision_score(*tied)
    assert metrics.ranking_average_precision(*tied) == pytest.approx(precision)
    assert metrics.label_coverage(*tied) == pytest.approx(sk.coverage_error(*tied) - 1)


def test_coverage_counts_from_zero():
    assert metrics.label_coverage([[1, 0, 0]], [[0.9, 0.5, 0.1]]) == 0
    assert metrics.label_coverage([[1, 0, 1]], [[0.9, 0.5, 0.1]]) == 2


def test_one_error_looks_at_the_top_score():
    assert metrics.one_error([[1, 1, 0]] * 4, [[3, 2, 1], [2, 2, 1], [1, 3, 2], [1, 2, 3]]) == 0.25


@pytest.mark.parametrize("row", [[1, 0, 0], [0, 0, 1]])
def test_ties_take_the_worst_rank(row):
    assert [metric([row], [[0.5] * 3]) for metric in RANKING] == pytest.approx([1, 1, 2, 1 / 3])


@pytest.mark.parametrize("metric", RANKING)
def test_rows_with_no_or_all_labels_are_left_out(metric, tied):
    truth, score = tied
    extra = np.array([[0] * 7, [1] * 7])
    assert metric(np.vstack([truth, extra]), np.vstack([score, score[:2]])) == metric(*tied)
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(metric(extra, score[:2]))


@pytest.mark.parametrize("metric", RANKING)
@pytest.mark.parametrize("form", [sparse.csr_array, lambda y: 2 * y - 1, lambda y: y > 0])
def test_forms_of_the_truth(metric, form, tied):
    assert metric(form(tied[0]), tied[1]) == metric(*tied)


@pytest.mark.parametrize("metric", RANKING)
@pytest.mark.parametrize(
    ("truth", "score", "message"),
    [
        ([0, 1], [0.1, 0.2], "samples by labels"),
        ([[1, 0, -1]], [[1, 2, 3]], "0/1 or -1/"),
        ([[1, 0]], [[1, 2, 3]], "shape"),
        ([[1, 0]], [[1, np.nan]], "NaN"),
    ],
)
def test_bad_ranking_input(metric, truth, score, message):
    with pytest.raises(ValueError, match=message):
        metric(truth, score)


@pytest.mark.parametrize("metric", RANKING)
@pytest.mark.parametrize(
    "form",
    [np.asarray, sparse.csr_array, lambda y: 2 * y - 1, lambda y: pd.DataFrame(y).astype("Int8")],
)
def test_a_row_is_ranked_on_its_known_labels_alone(metric, form, tied):
    truth, score = (part[:60] for part in tied)
    known = np.random.default_rng(1).random(truth.shape) < 0.5
    rows = [(t[k], s[k]) for t, s, k in zip(truth, score, known, strict=True)]
    each = [metric([t], [s]) for t, s in rows if 0 < t.sum() < len(t)]
    assert 0 < len(each) < len(rows)
    assert metric(form(np.where(known, truth, np.nan)), score) == pytest.approx(np.mean(each))


def test_hamming_loss_skips_unknown_labels():
    assert metrics.hamming_loss([[1, np.nan, 0], [None, 1, 1]], [[1, 1, 1], [0, 1, 1]]) == 0.25
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(metrics.hamming_loss([[np.nan, np.nan]], [[0, 1]]))
    with pytest.raises(ValueError, match="y_pred holds NaN"):
        metrics.hamming_loss([[0, 1]], [[0, np.nan]])


def test_hamming_loss_counts_every_row():
    assert metrics.hamming_loss([[-1, -1], [1, -1]], [[1, 0], [1, 0]]) == 0.25
    assert metrics.hamming_loss(["a", "b"], ["a", "a"]) == 0.5
    with pytest.raises(ValueError, match="y_pred must hold 0/1"):
        metrics.hamming_loss([[0, 1]], [[0.2, 0.9]])


@pytest.mark.parametrize("n_labels", [2, 5])
@pytest.mark.parametrize("metric", [*RANKING, metrics.hamming_loss])
def test_multilabel_scorers(metric, n_labels):
    (X,), Y = make_multilabel(80, [6], n_labels)
    model = RidgeClassifier().fit(X, Y)
    method = "decision_function" if metric in RANKING else "predict"
    scorer = sk.make_scorer(metric, response_method=method)
    assert scorer(model, X, Y) == metric(Y, getattr(model, method)(X))


def test_full_confidence_shares_the_last_bin():
    error = metrics.expected_calibration_error([0, 1], [[0.95, 0.05], [1, 0]], n_bins=10)
    assert error == pytest.approx(0.475)


def test_bins_are_closed_on_the_right():
    error = metrics.expected_calibration_error([0, 1], [[0.7, 0.3], [0.75, 0.25]])
    assert error == pytest.approx((0.3 + 0.75) / 2)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("metric", "options"),
    [(metrics.expected_calibration_error, {}), (metrics.rejection_threshold, {"max_error": 0.05})],
)
def test_probability_scorers_with_string_classes(metric, options, n_classes):
    (X,), y = make_multiclass(120, [6], n_classes)
    names = np.array(list("abcd"))[y]
    model = LogisticRegression().fit(X, names)
    scorer = sk.make_scorer(metric, response_method="predict_proba", **options)
    assert scorer(model, X, names) == pytest.approx(metric(y, model.predict_proba(X), **options))


def test_labels_name_the_columns():
    proba = [[0.1, 0.1, 0.8], [0.8, 0.1, 0.1]]
    error = metrics.expected_calibration_error([1, 3], proba, labels=[3, 2, 1])
    assert error == pytest.approx(0.2)
    with pytest.raises(ValueError, match="labels="):
        metrics.expected_calibration_error([1, 2], proba)
    with pytest.raises(ValueError, match="class 4"):
        metrics.expected_calibration_error([1, 4], proba, labels=[1, 2, 3])


def test_bad_calibration_input():
    with pytest.raises(ValueError, match="probabilities"):
        metrics.expected_calibration_error([0, 1], [[2.0, 1.0], [0.5, 3.0]])
    with pytest.raises(ValueError, match="n_bins"):
        metrics.expected_calibration_error([0, 1], [0.2, 0.9], n_bins=0)
    with pytest.raises(ValueError, match="max_error"):
        metrics.rejection_threshold([0, 1], [0.2, 0.9], max_error=5)


@pytest.mark.parametrize("max_error", [0, 0.1, 0.2, 0.25, 1])
def test_rejection_threshold_is_the_lowest_that_holds(max_error):
    rng = np.random.default_rng(1)
    confidence = rng.integers(11, 21, 300) / 20
    y = (rng.random(300) < confidence).astype(int)
    holding = [level for level in confidence if np.mean(y[confidence >= level] == 0) <= max_error]
    assert metrics.rejection_threshold(y, confidence, max_error=max_error) == min(holding)


def test_unreachable_error_rate_accepts_nothing():
    assert metrics.rejection_threshold([1, 0], [0.9, 0.9], max_error=0.1) == np.inf


@pytest.mark.parametrize("metric", [metrics.hamming_loss, *RANKING])
def test_frames_with_their_labels_in_another_order_are_refused(metric):
    truth = pd.DataFrame(np.eye(3), columns=["a", "b", "c"])
    with pytest.raises(ValueError, match="columns in the order"):
        metric(truth, truth[["c", "a", "b"]])
    assert (
        metric(truth, truth.add_prefix("score_"))
        == metric(truth, truth)
        == metric(truth, np.eye(3))
    )


def test_a_frame_of_probabilities_must_follow_the_order_of_the_classes():
    proba = pd.DataFrame({"well": [0.0, 1.0], "ill": [1.0, 0.0]})
    with pytest.raises(ValueError, match="columns in the order"):
        metrics.expected_calibration_error(["ill", "well"], proba)
    assert metrics.expected_calibration_error(["ill", "well"], proba, labels=proba.columns) == 0


def test_a_masked_label_is_unknown():
    assert metrics.hamming_loss(np.ma.array([[1, 0, 1]], mask=[[0, 0, 1]]), [[1, 1, 0]]) == 0.5
