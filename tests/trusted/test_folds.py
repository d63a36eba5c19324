"""Held-out rows must not be vouched for by their subject, their copies or their neighbours."""

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

from viewfuse import TrustedClassifier, TrustedClassifierCV, TrustedMultiLabelClassifier
from viewfuse._data.views import Views
from viewfuse._features.samples import Samples
from viewfuse._fusion.folds import Folds, hold_out
from viewfuse._targets import fit_target

pytestmark = pytest.mark.filterwarnings("ignore:On held-out rows", "ignore:No threshold kept")
QUICK = {"hidden_layer_sizes": (32,), "random_state": 0}


def samples_of(y, groups=None):
    target = fit_target(y, "test", takes_label_sets=True)
    return Samples.of(Views([np.zeros((len(y), 1))]), target, target.encode(y), None, groups)


def test_folds_keep_groups_whole_and_share_out_the_classes():
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], [80, 19, 1])
    folds = Folds.of(samples_of(y), seed=None)
    assert sorted(folds.held_out) == list(range(100))
    assert_array_equal(folds.of_row[:80], np.arange(80) // 16)
    for n_groups in (2, 3, 30):
        groups = rng.permutation(100) % n_groups
        of_row = Folds.of(samples_of(y, groups), seed=0).of_row
        assert len(set(of_row)) == min(5, n_groups)
        assert len(set(zip(groups, of_row, strict=True))) == n_groups
    training, validation = hold_out(samples_of(y, groups), 0.2, seed=0)
    assert len(validation) > 0
    assert set(training.groups).isdisjoint(validation.groups)


def test_a_class_that_grows_common_is_cut_where_the_others_are():
    y = np.random.default_rng(0).random(3000) < np.linspace(0.05, 0.4, 3000)
    assert np.mean(Folds.of(samples_of(y), seed=None).of_row == np.arange(3000) // 500 % 3) > 0.99


def test_a_file_that_is_sorted_by_label_has_each_label_in_each_fold():
    Y = np.eye(6, dtype=int).repeat(50, axis=0)
    assert all(Y[held_out].sum(axis=0).min() == 10 for _, held_out in Folds.of(samples_of(Y), None))


def test_a_million_rows_need_two_folds():
    assert len(list(Folds.of(samples_of(np.arange(10**6) % 3), seed=None))) == 2


def test_validation_rows_are_the_last_of_each_class_and_leave_it_a_training_row(small):
    y = np.concatenate([np.repeat([0, 1], [100, 30]), np.arange(2, 22)]).astype(str)
    training, validation = hold_out(samples_of(y), 0.2, seed=None)
    assert validation.rows.tolist() == [*range(80, 100), *range(124, 130)]
    assert len(training) == 124
    with pytest.raises(ValueError, match="holds out none of the 150 rows"):
        small.model(early_stopping=True, validation_fraction=0.001).fit(small.X, y)


@pytest.mark.parametrize("n_labels", [None, 3])
def test_copies_count_once(n_labels):
    rng = np.random.default_rng(0)
    X, y = (
        rng.standard_normal((150, 40)),
        rng.integers(2, size=(150, n_labels) if n_labels else 150),
    )
    estimator = TrustedMultiLabelClassifier if n_labels else TrustedClassifier
    twice = rng.permutation(300) % 150
    scores = estimator(**QUICK).fit(X[twice], y[twice]).held_out_scores_
    assert (scores["rows"], scores["copies"]) == (150, 150)
    assert scores["accuracy"] < 0.62


@pytest.mark.filterwarnings("ignore:.*gives the label away")
def test_many_copies_of_a_few_rows_count_once():
    rng = np.random.default_rng(0)
    X, rows = rng.standard_normal((20, 10)), rng.permutation(600) % 20
    assert TrustedClassifier(**QUICK).fit(X[rows], rows % 2).held_out_scores_["rows"] == 20


def test_a_search_keeps_copies_together():
    rng = np.random.default_rng(0)
    twice = rng.permutation(300) % 150
    X, y = rng.standard_normal((150, 40))[twice], (np.arange(150) % 2)[twice]
    search = TrustedClassifierCV(learning_rates=[0.01], cv=3, calibration=None, **QUICK)
    assert search.fit(X, y).best_score_ < 0.62


def test_rows_that_repeat_by_chance_are_no_copies():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(400, 3))
    scores = TrustedClassifier(**QUICK).fit(X, X[:, 0] ^ (rng.random(400) < 0.1)).held_out_scores_
    assert (scores["rows"], scores["copies"]) == (400, 0)
    assert scores["accuracy"] > 0.85


@pytest.mark.parametrize("n_rows", [600, 1500])
def test_overlapping_windows_of_noise_score_as_chance(n_rows):
    rng = np.random.default_rng(0)
    X = sliding_window_view(rng.standard_normal((n_rows + 19, 12)), 20, axis=0).mean(axis=2)
    model = TrustedClassifier(**QUICK).fit(X, np.arange(n_rows) // 23 % 2)
    assert model.held_out_scores_["accuracy"] < 0.62
    assert not model.accept(X, max_error=0.1).any()


def people(n_people, seed):
    rng, person = np.random.default_rng(seed), np.arange(10 * n_people) // 10
    y = rng.integers(2, size=n_people)[person]
    X = 2 * rng.normal(size=(n_people, 10))[person] + 0.5 * rng.normal(size=(len(y), 10))
    order = rng.permutation(len(y))
    return pd.DataFrame(X + y[:, None]).add_prefix("x").assign(who=person).iloc[order], y[order]


def test_group_column_travels_through_a_search_and_a_pipeline():
    (X, y), (new, y_new) = people(60, 0), people(200, 1)
    pipeline = make_pipeline(TrustedClassifier(group_column="who", **QUICK))
    model = GridSearchCV(pipeline, {}, cv=GroupKFold(2)).fit(X, y, groups=X.who).best_estimator_[0]
    features = new.drop(columns="who")
    assert model.predict_set(features)[np.arange(len(new)), y_new].mean() > 0.85
    by_argument = TrustedClassifier(**QUICK).fit(X.drop(columns="who"), y, groups=X.who)
    assert_array_equal(model.predict_proba(new), by_argument.predict_proba(features))
    assert model.calibrate(new, y_new).n_calibration_rows_ == 200
    for fitted in (model, by_argument):
        with pytest.raises(ValueError, match="fitted with groups"):
            fitted.calibrate(features, y_new)


def test_a_failed_reading_that_every_subject_has_does_not_join_them():
    X, y = people(10, 0)
    X.loc[X.index % 10 == 0, "x0":"x9"] = 0
    assert TrustedClassifier(group_column="who", **QUICK).fit(X, y).held_out_scores_["rows"] == 100


def test_a_repeated_id_needs_groups():
    X, y = people(20, 0)
    with pytest.raises(ValueError, match="group_column='patient_id'"):
        TrustedClassifier(**QUICK).fit(X.rename(columns={"who": "patient_id"}), y)
