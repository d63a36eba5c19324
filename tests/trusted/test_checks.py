"""A fault moves many columns. One extreme value, a rare category or a blank is information."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

from bench.comparison.sets import DataSet
from viewfuse import TrustedClassifier, TrustedMultiLabelClassifier
from viewfuse.reference.fusion import robust_distance

QUICK = {"hidden_layer_sizes": (32,), "random_state": 0}


def test_the_distance_is_that_of_the_columns_that_are_left():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(8, 2))).Q * [0.95, 0.8]
    covariance, x = np.linalg.inv(np.eye(8) - axes @ axes.T), rng.normal(size=8)

    def without(columns):
        kept = np.delete(np.arange(8), columns)
        return x[kept] @ np.linalg.solve(covariance[np.ix_(kept, kept)], x[kept])

    def found(row, is_graded):
        return robust_distance(
            torch.tensor(row[None]), torch.tensor(axes), torch.tensor(1.0), is_graded
        )

    assert_allclose(found(x, True), min(without([j]) for j in range(8)), 1e-4)
    assert_allclose(found(np.where(np.arange(8) < 5, np.nan, x), False), without(range(5)), 1e-6)


@pytest.mark.parametrize("width", [1, 2, 12])
def test_the_risk_stays_high_as_one_marker_rises(width):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    lab = np.exp(4 + 0.7 * rng.normal(size=(300, width)))
    lab[:, 0] *= np.exp(1.5 * y)
    model = TrustedClassifier(**QUICK).fit({"lab": lab}, y)
    rows = np.full((4, width), 50.0) + 9 * np.arange(width) % 40
    rows[:, 0] = [1500, 5000, 2e4, 1e7]
    assert (model.predict_proba({"lab": rows})[:, 1] > 0.85).all()
    assert (model.check_views({"lab": rows}) == "ok").all(axis=None)


def test_the_risk_stays_high_as_two_of_six_markers_rise():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = np.exp(0.7 * rng.normal(size=(400, 6)) + 2 * y[:, None] * (np.arange(6) < 2))
    model, ill = TrustedClassifier(**QUICK).fit(X, y), X[y == 1]
    for value in (200, 1e4):
        ill[:, :2] = value
        assert np.median(model.predict_proba(ill)[:, 1]) > 0.95


def test_a_rare_category_that_settles_the_class_is_used():
    rng = np.random.default_rng(0)
    kind = rng.choice(["a", "b", "c", "rare"], 4000, p=[0.33, 0.33, 0.33, 0.01])
    X = pd.DataFrame(rng.normal(size=(4000, 3))).add_prefix("x").assign(kind=kind)
    y = (kind == "rare") | (X.x0 + rng.normal(size=4000) > 1)
    model = TrustedClassifier(views={"x": "x*", "kind": "kind"}, **QUICK).fit(X[:3000], y[:3000])
    rare = X[3000:].assign(kind="rare")
    assert model.predict(rare).mean() > 0.95
    assert not model.check_views(rare).kind.isin(["far", "stuck"]).any()


def test_a_rare_label_far_from_the_rest_is_found():
    rng = np.random.default_rng(0)
    Y = np.c_[rng.random(8000) < 0.5, rng.random(8000) < 0.02].astype(int)
    X = rng.normal(size=(8000, 12))
    X[:, 0], X[:, 6:9] = X[:, 0] + 2 * Y[:, 0], X[:, 6:9] + 10 * Y[:, 1:]
    model = TrustedMultiLabelClassifier((6, 6), **QUICK).fit(X[:2000], Y[:2000])
    assert model.predict(X[2000:][Y[2000:, 1] == 1])[:, 1].mean() > 0.97


def test_a_view_with_many_blanks_is_used_and_reported():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=900)
    X = rng.normal(size=(900, 10)) + 2 * rng.normal(size=(900, 1)) * (np.arange(10) > 0)
    X[:, 0] += 5 * y
    model = TrustedClassifier((5, 5), **QUICK).fit(X[:600], y[:600])
    new = X[600:].copy()
    new[:, 1] = np.nan
    assert (model.check_views(new).view0 == "ok").mean() > 0.95
    new[:, 1:4] = np.nan
    assert (model.check_views(new).view0 == "incomplete").mean() > 0.97
    assert model.score(new, y[600:]) > 0.96
    assert np.median(model.typicality(new)) < 0.15

    X[:600][rng.random((600, 10)) < 0.4] = np.nan
    used_to_blanks = TrustedClassifier((5, 5), **QUICK).fit(X[:600], y[:600])
    assert (used_to_blanks.check_views(new).view0 == "ok").mean() > 0.9


def test_a_skewed_view_that_is_filled_with_its_mean_is_stuck():
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    X = np.exp(2 * rng.normal(size=(300, 20)) + y[:, None])
    model = TrustedClassifier((10, 10), **QUICK).fit(X, y)
    for filler in (np.mean, np.median):
        filled = np.c_[X[:, :10], np.tile(filler(X[:, 10:], axis=0), (300, 1))]
        assert (model.check_views(filled).view1 == "stuck").all()


def test_an_average_age_beside_categories_is_not_stuck():
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    X = np.c_[rng.normal(50 + 9 * y, 9), rng.random((300, 3)) < 0.7]
    model, ages = TrustedClassifier(**QUICK).fit(X, y), np.linspace(50, 60, 999)
    rows = np.c_[np.r_[ages, X[:, 0].mean()], np.tile([1, 0, 1], (1000, 1))]
    assert (model.check_views(rows) == "ok").all(axis=None)


def test_a_short_text_is_used():
    rng, words = np.random.default_rng(0), np.char.add("w", np.arange(3000).astype(str))
    chance, y = 1 / np.arange(1, 3001), np.arange(300) % 2

    def texts(length):
        drawn = rng.choice(words, (300, length), p=chance / chance.sum())
        return pd.DataFrame(
            {
                "t": [
                    " ".join([*row, *["bad", "good"][k : k + 1] * 2])
                    for row, k in zip(drawn, y, strict=True)
                ]
            }
        )

    model, short = TrustedClassifier(text="t", **QUICK).fit(texts(50), y), texts(5)
    assert model.score(short, y) > 0.97
    assert (model.check_views(short) == "ok").mean(axis=None) > 0.9


@pytest.mark.filterwarnings("ignore:On held-out rows")
@pytest.mark.parametrize("name", ["ibd", "gastrectomy", "gut_cancer"])
def test_clean_rows_of_raw_omics_are_sound_and_faults_are_not(data_root, name):
    data, clean, faulty = DataSet.read(data_root / "data" / f"{name}.npz"), [], []
    for split in data.splits():
        model = TrustedClassifier(data.view_sizes, trees=False, max_epochs=5, random_state=0)
        model.fit(data.X[split.train], data.y[split.train])
        new = data.X[split.test]
        clean += model.check_views(new).isin(["far", "stuck"]).any(axis=1).tolist()
        faulty += [
            model.check_views(factor * new).isin(["far", "stuck"]).mean(axis=None)
            for factor in (0, 1000)
        ]
    assert np.mean(clean) <= 0.035
    assert np.mean(faulty) > 0.97
