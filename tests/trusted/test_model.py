"""What a fitted model says of clean, missing, noisy and contradicting views."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from viewfuse import TrustedClassifier
from viewfuse._torch.module import TrustedModule
from viewfuse.metrics import expected_calibration_error

TOP, MIDDLE = slice(0, 24), slice(24, 40)  # the first two views of the digits


def auroc(clean, corrupted):
    return roc_auc_score(np.repeat([0, 1], len(clean)), np.concatenate([clean, corrupted]))


def test_fusion_beats_each_view_and_is_calibrated(digits):
    opinion = digits.model.predict_opinion(digits.X)
    assert (opinion.view_probability.argmax(2) == digits.y[:, None]).mean(0).max() < 0.92
    assert digits.model.score(digits.X, digits.y) > 0.96
    assert expected_calibration_error(digits.y, opinion.probability) < 0.04
    assert_array_equal(opinion.probability, digits.model.predict_proba(digits.X))
    undecided = opinion.uncertainty[:, None] * np.bincount(digits.y_train) / len(digits.y_train)
    assert_allclose(opinion.belief + undecided, opinion.probability, 1e-5)
    assert_allclose(10 / (10 + opinion.evidence.sum(1)), opinion.uncertainty, 1e-4)
    assert opinion.pairwise_conflict.shape == (len(digits.y), 3, 3)


def test_missing_views(digits):
    X = digits.X.copy()
    X[:, TOP] = np.nan
    complete, opinion = digits.model.predict_opinion(digits.X), digits.model.predict_opinion(X)
    assert digits.model.score(X, digits.y) > 0.92
    assert (opinion.view_uncertainty[:, 0] == 1).all()
    assert_array_equal(opinion.conflict, complete.pairwise_conflict[:, 1, 2])
    assert auroc(complete.uncertainty, opinion.uncertainty) > 0.7

    X[:, MIDDLE] = np.nan
    alone = digits.model.predict_opinion(X)
    assert_allclose(alone.probability, alone.view_probability[:, 2], atol=1e-5)

    nothing = digits.model.predict_opinion(X * np.nan)
    assert_allclose(nothing.uncertainty, 1, rtol=1e-6)
    assert_allclose(nothing.probability[0], np.bincount(digits.y_train) / len(digits.y_train), 1e-5)
    assert not nothing.conflict.any()


def test_learns_when_no_row_has_all_views(small):
    X = small.X.copy()
    X[::3, :6], X[1::3, 6:10], X[2::3, 10:] = np.nan, np.nan, np.nan
    assert small.model(max_epochs=30).fit(X, small.y).score(small.X, small.y) > 0.85


def test_a_view_that_training_never_had_is_ignored(small):
    X = small.X.copy()
    X[:, 6:10] = np.nan
    with pytest.warns(
        UserWarning, match=r"views \['view1'\] are missing in every training row"
    ) as caught:
        model = small.model().fit(X, small.y)
    assert caught[0].filename == __file__
    assert_array_equal(model.predict_proba(small.X), model.predict_proba(X))


@pytest.mark.parametrize("scaling", ["capped", "standard", "minmax", None])
def test_the_networks_take_a_stray_nan_for_the_training_mean(small, scaling):
    X = small.X + 3
    X[::4, 2] = np.nan
    model = small.model(scaling=scaling, trees=False, discount=False).fit(X, small.y)
    filled = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    assert_allclose(model.predict_proba(X), model.predict_proba(filled), atol=1e-5)


def test_units_do_not_matter(small):
    X = small.X.astype(float)
    moved = (X + 1e9) * np.logspace(-60, 60, 15)
    model = small.model(trees=False)  # LightGBM starts a bin at zero, wherever that lies
    expected = model.fit(X, small.y).predict_proba(X)
    assert_allclose(model.fit(moved, small.y).predict_proba(moved), expected, atol=1e-3)


def test_capped_scaling_bounds_a_rare_feature(small):
    X = small.X.copy()
    X[:, 0] = np.arange(150) == 0

    def scaled(scaling):
        model = small.model(scaling=scaling).fit(X, small.y)
        return np.hstack(
            [
                s.transform(x, np.arange(150))
                for s, x in zip(model._fitted.model.scalers, np.hsplit(X, [6, 10]), strict=True)
            ]
        )

    assert_allclose(scaled("standard"), StandardScaler().fit_transform(X), atol=1e-5)
    assert_allclose(scaled("capped")[:, 1:], scaled("standard")[:, 1:])
    assert scaled("capped")[0, 0] == pytest.approx(6)
    assert_allclose(scaled("minmax"), (X - X.min(0)) / np.ptp(X, axis=0), atol=1e-5)


@pytest.mark.parametrize(("intensity", "least"), [(2, 0.85), (10, 0.95), (1e200, 0.95)])
def test_noise_raises_uncertainty(digits, intensity, least):
    X, rng = digits.X.copy(), np.random.default_rng(0)
    X[:, TOP] += intensity * X[:, TOP].std(0) * rng.standard_normal((len(X), 24))
    clean, noisy = digits.model.predict_opinion(digits.X), digits.model.predict_opinion(X)
    assert auroc(clean.view_uncertainty[:, 0], noisy.view_uncertainty[:, 0]) > 0.95
    assert auroc(clean.uncertainty, noisy.uncertainty) > least
    assert digits.model.score(X, digits.y) > 0.9


def test_discount_spares_new_clean_rows_of_a_wide_view():
    X = np.random.default_rng(0).standard_normal((400, 2000), dtype=np.float32)
    model = TrustedClassifier(calibration=None, max_epochs=1, random_state=0).fit(
        X[:200], np.arange(200) % 2
    )

    def kept_share(rows):
        return model._fitted.model.predict(model._inputs(rows), ["familiarity"])["familiarity"]

    assert kept_share(X[200:]).mean() > 0.98
    assert kept_share(2 * X[200:]).max() < 0.25


def test_a_contradicting_view_is_flagged_and_outvoted(digits):
    donors = [np.flatnonzero(digits.y != own)[row // 2] for row, own in enumerate(digits.y)]
    X, model = digits.X.copy(), deepcopy(digits.model)
    X[:, TOP] = digits.X[donors, TOP]
    assert auroc(model.predict_opinion(digits.X).conflict, model.predict_opinion(X).conflict) > 0.85
    with_agreement = model.score(X, digits.y)
    fitted, rule = model._fitted, model._fitted.model.rule
    rule = replace(rule, pool=replace(rule.pool, outlier_odds=0))
    model._fitted = replace(fitted, model=replace(fitted.model, rule=rule))
    assert with_agreement > model.score(X, digits.y) + 0.1


def test_a_rare_class_that_one_view_shows_is_neither_outvoted_nor_taken_for_noise():
    X, y = np.random.default_rng(0).standard_normal((2000, 15)), np.arange(2000) % 40 == 0
    X[y, :5] += 8
    model = TrustedClassifier((5, 5, 5), hidden_layer_sizes=(64,), random_state=0)
    opinion = model.fit(X[:1000], y[:1000]).predict_opinion(X[1000:])
    assert np.mean(opinion.probability[y[1000:], 1] > 0.5) > 0.9
    assert np.mean(opinion.probability[~y[1000:], 1] > 0.5) < 0.01
    assert np.median(opinion.view_uncertainty[y[1000:], 0]) < 0.05


@pytest.mark.filterwarnings("ignore:On held-out rows")
def test_joined_view_learns_what_no_view_shows_alone():
    X = np.random.default_rng(0).standard_normal((600, 2))
    y = X[:, 0] * X[:, 1] > 0

    def accuracy(joined_view):
        model = TrustedClassifier((1, 1), joined_view=joined_view, max_epochs=20, random_state=0)
        return model.fit(X[:400], y[:400]).score(X[400:], y[400:])

    assert accuracy(True) > 0.9
    assert accuracy(False) < 0.7


def test_exports_with_a_dynamic_batch(digits):
    model, X = TrustedModule(digits.model._fitted.model), torch.from_numpy(digits.X[:40]).float()
    program = torch.export.export(model, (X[:5],), dynamic_shapes=({0: torch.export.Dim("n")},))
    assert "torch.ops.viewfuse" not in program.graph_module.code
    X[0], X[1, TOP], X[2, 30], X[3, MIDDLE] = torch.nan, torch.nan, torch.nan, 100
    for batch in (X, X[1:2]):
        torch.testing.assert_close(program.module()(batch), model(batch), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(("load", "sizes"), [(load_wine, None), (load_breast_cancer, (10, 10, 10))])
def test_defaults_keep_up_with_logistic_regression(load, sizes):
    X, y = load(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)
    rival = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    ours = TrustedClassifier(sizes, random_state=0).fit(X, y)
    assert ours.score(X_test, y_test) > rival.score(X_test, y_test) - 0.025


@pytest.mark.parametrize(("name", "least"), [("handwritten", 0.98), ("pie", 0.93)])
def test_accuracy_on_real_data(real_data, name, least):
    views, y = real_data(name)
    train, test = train_test_split(np.arange(len(y)), test_size=0.2, stratify=y, random_state=0)
    model = TrustedClassifier(random_state=0).fit([view[train] for view in views], y[train])
    assert model.score([view[test] for view in views], y[test]) >= least
