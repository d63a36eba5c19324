"""The trees, a user's estimators, and wide views in the span of their rows."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import viewfuse
from viewfuse import TrustedClassifier, TrustedMultiLabelClassifier
from viewfuse._data.views import spans
from viewfuse._features.splits import Features, Split
from viewfuse._members import boosting
from viewfuse._members.recipes import linear_job
from viewfuse._members.span import Span
from viewfuse._members.trees import Trees
from viewfuse.trusted import _ensemble

QUICK = {"hidden_layer_sizes": (16,), "random_state": 0}


def has_trees(model):
    return isinstance(model._fitted.model.members[-1], Trees)


def member_scores(model, X):
    evidence = model._fitted.model.predict(model._inputs(X), ["member_evidence"])["member_evidence"]
    return np.log1p(evidence[:, 0])


@pytest.fixture
def boosters(monkeypatch):
    """LightGBM's own models, each with the number of rounds that was kept."""
    boosters, convert = [], boosting._Booster.trees

    def watched(self, n_rounds):
        boosters.append((self._booster, n_rounds))
        return convert(self, n_rounds)

    monkeypatch.setattr(boosting._Booster, "trees", watched)
    return boosters


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_arrays_answer_as_lightgbm_does(small, boosters, n_classes):
    X = small.X.round(1)
    X[::3, 0], X[1::4, 7] = np.nan, np.nan
    model = small.model(discount=False).fit(X, small.y % n_classes)
    scores = np.mean([own.predict(X, 0, n, raw_score=True) for own, n in boosters], axis=0)
    scores = np.c_[0 * scores, scores] if n_classes == 2 else scores
    scores -= scores.min(axis=1, keepdims=True)
    for n_rows in (1, 3, 13, len(X)):
        assert_allclose(member_scores(model, X[:n_rows])[:, -1], scores[:n_rows], atol=1e-4)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_the_trees_do_not_depend_on_how_the_rows_are_cut_into_blocks(small, monkeypatch, store):
    small.X[:40, :6] = np.nan
    whole = member_scores(small.model().fit(small.X, small.y), small.X)
    monkeypatch.setattr("viewfuse._features.samples._BLOCK_VALUES", 200)
    in_blocks = member_scores(small.model().fit(store(small.X), small.y), small.X)
    assert_allclose(in_blocks[:, -1], whole[:, -1], atol=1e-4)


def value_by_hand(node, x, view):
    """Of a tree as LightGBM dumps it, from one view's columns alone."""
    if "leaf_value" in node:
        return node["leaf_value"]
    children = node["left_child"], node["right_child"]
    values = [value_by_hand(child, x, view) for child in children]
    if node["split_feature"] not in view:
        counts = [child.get("leaf_count") or child["internal_count"] for child in children]
        return np.average(values, weights=counts)
    cell = float(x[node["split_feature"]])
    goes_left = node["default_left"] if np.isnan(cell) else cell <= node["threshold"]
    return values[not goes_left]


def test_a_views_part_of_the_trees_averages_over_the_other_views(small, boosters):
    X = small.X.round(1)
    X[::3, 0], X[1::4, 7] = np.nan, np.nan
    estimator = small.model(discount=False).fit(X, small.y % 2)
    trees = [t["tree_structure"] for b, n in boosters for t in b.dump_model(n)["tree_info"]]
    scores = member_scores(estimator, X[:9])
    for view, span in enumerate(spans(small.sizes)):
        columns = range(span.start, span.stop)
        expected = [
            sum(value_by_hand(t, x, columns) - value_by_hand(t, x, ()) for t in trees) / 5
            for x in X[:9]
        ]
        found = scores[:, 2 * len(small.sizes) + view]
        assert np.ptp(expected) > 0.05
        assert_allclose(found[:, 1] - found[:, 0], expected, atol=1e-4)


def test_what_the_trees_know_of_a_view_still_counts_when_another_is_missing():
    (X, y), (new, y_new) = telling_blanks(600), telling_blanks(2000)
    model = TrustedClassifier(views={"lab": ["test", "d"], "other": [*"abc"]}, **QUICK).fit(X, y)
    lab = {"lab": new[["test", "d"]]}
    assert model.score(lab, y_new) > 0.92
    assert 0.87 < model.predict_set(lab)[np.arange(2000), y_new].mean() < 0.99
    why = model.explain(lab, label=1)
    assert why.features.abs().mean().idxmax() == "test"
    assert_allclose(why.views.lab, why.log_odds - why.base_log_odds, atol=1e-4)


def telling_blanks(n_rows):
    """The test is left out for most of class 1, and says nothing where it is done."""
    rng = np.random.default_rng(n_rows)
    y = rng.integers(2, size=n_rows)
    X = pd.DataFrame(rng.normal(size=(n_rows, 5)), columns=["test", *"abcd"])
    return X.assign(test=X.test.mask(rng.random(n_rows) < 0.05 + 0.9 * y), a=X.a + y), y


def test_trees_learn_from_blanks_but_an_absent_column_is_no_blank():
    (X, y), (new, y_new) = telling_blanks(600), telling_blanks(2000)
    model = TrustedClassifier(absent_columns="unknown", **QUICK).fit(X, y)
    assert model.score(new, y_new) > 0.92
    assert TrustedClassifier(trees=False, **QUICK).fit(X, y).score(new, y_new) < 0.8
    assert model.predict_proba(new.assign(test=np.nan))[:, 1].mean() > 0.8
    without = model.predict_proba(new.drop(columns="test"))[:, 1]
    assert without.mean() == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("kind", ["flag", "category", "estimator"])
def test_no_member_takes_an_absent_column_for_a_blank(kind):
    X, y = telling_blanks(600)
    X["test"] = (X.test > 0).astype(float).mask(X.test.isna())
    settings = {"absent_columns": "unknown", "categorical": "test" if kind == "category" else None}
    if kind == "estimator":
        settings["view_estimators"] = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1)
    model = TrustedClassifier(**settings, **QUICK).fit(X, y)
    assert model.predict_proba(X.drop(columns="test"))[:, 1].mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    "settings",
    [{"hidden_layer_sizes": (), "early_stopping": True}, {"panel_size": 5}, {}],
    ids=["linear networks that stop early", "a panel", "defaults"],
)
def test_parts_allow_a_view_that_the_trees_never_read(small, tmp_path, settings):
    counts = sparse.csr_array((np.random.default_rng(0).random((150, 1100)) < 0.01) * 1.0)
    views = [*small.views[:2], np.ones((150, 2)), counts]
    model = small.model(view_sizes=None, **settings).fit(views, small.y)
    assert model._fitted.model.rule.members_per_view >= 3
    assert model.score(views, small.y) > 0.85
    why = model.explain(views)
    assert_allclose(why.features.sum(axis=1), why.log_odds - why.base_log_odds, atol=1e-3)
    viewfuse.save(model, tmp_path / "m")
    assert_array_equal(
        viewfuse.load(tmp_path / "m").predict_proba(views), model.predict_proba(views)
    )


def test_explain_credits_the_column_that_the_trees_use():
    X, y = telling_blanks(600)
    why = TrustedClassifier(**QUICK).fit(X, y).explain(X, label=1)
    assert why.features.abs().mean().idxmax() == "test"
    assert_allclose(why.features.sum(axis=1), why.log_odds - why.base_log_odds, atol=1e-4)


def test_trees_are_left_out_where_they_cost_too_much_or_are_not_wanted(small):
    assert has_trees(small.model().fit(small.X, small.y))
    for settings in ({"trees": False}, {"joined_view": False}, {"calibration": None}):
        assert not has_trees(small.model(**settings).fit(small.X, small.y))
    y = np.arange(200) % 20
    X = np.random.default_rng(0).normal(size=(200, 100)) + 5 * np.eye(20, 100)[y]
    assert not has_trees(TrustedClassifier(max_epochs=9, **QUICK).fit(X, y))
    assert has_trees(TrustedClassifier(max_epochs=9, trees=True, **QUICK).fit(X, y))
    with pytest.raises(ValueError, match="trees=True needs calibration"):
        small.model(trees=True, calibration=None).fit(small.X, small.y)


def clinic(n_rows):
    rng = np.random.default_rng(n_rows)
    y = rng.integers(3, size=n_rows)
    kind = np.array(list("pqr"))[
        np.where(rng.random(n_rows) < 0.7, y, rng.integers(3, size=n_rows))
    ]
    X = pd.DataFrame(rng.normal(size=(n_rows, 6)) + 1.5 * np.eye(3, 6)[y]).add_prefix("lab")
    return X.assign(age=rng.normal(50, 9, n_rows), kind=kind), np.array(["a", "b", "c"])[y]


VIEWS = {"lab": "lab*", "person": ["age", "kind"]}
BY_NAME = make_pipeline(
    make_column_transformer((OneHotEncoder(), ["kind"]), (StandardScaler(), ["age"])),
    LogisticRegression(),
)


@pytest.mark.parametrize(
    "estimators",
    [
        {"lab": lightgbm.LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1), "person": BY_NAME},
        {"lab": RandomForestClassifier(20)},
        {"lab": LinearSVC()},
    ],
    ids=["LightGBM and a pipeline", "a forest", "no probabilities"],
)
def test_any_classifier_gets_calibration_sets_and_checks(estimators):
    (X, y), (new, y_new) = clinic(300), clinic(1500)
    X.iloc[::9, :6] = np.nan
    model = TrustedClassifier(views=VIEWS, view_estimators=estimators, joined_view=False, **QUICK)
    model.fit(X, y, np.arange(300) % 2 + 1)
    assert model.score(new, y_new) > 0.8
    top = model.predict_proba(new).max(axis=1)
    assert top.mean() == pytest.approx(model.score(new, y_new), abs=0.05)
    is_true = y_new[:, None] == model.classes_
    for rows in (new, {"person": new[["age", "kind"]]}, {"lab": new.iloc[:, :6]}):
        assert model.predict_set(rows)[is_true].mean() > 0.84
    assert (model.check_views(new.assign(**new.iloc[:, :6] * 100)).lab == "far").mean() > 0.98
    assert model.calibrate(new, y_new).accept(new, max_error=0.1).mean() > 0.5
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba(new[new.columns[::-1]]),
        model.predict_proba(new),
    )
    assert not any(hasattr(own, "classes_") for own in estimators.values())


def test_one_classifier_serves_all_views_and_labels(small):
    Y = np.where(np.arange(150)[:, None] % 7 == 0, np.nan, np.c_[np.eye(3)[small.y], 0 * small.y])
    model = TrustedMultiLabelClassifier(small.sizes, view_estimators=LogisticRegression(), **QUICK)
    assert model.fit(small.X, Y).score(small.X, Y) > 0.9
    assert np.isnan(model.history_["view_error"]).all()


def test_what_cannot_look_inside_an_estimator_says_so(small, tmp_path):
    model = small.model(view_estimators=LogisticRegression()).fit(small.X, small.y)
    why = model.explain(small.X)
    assert_allclose(why.views.sum(axis=1), why.log_odds - why.base_log_odds, atol=1e-4)
    with pytest.raises(ValueError, match="view_estimators"):
        _ = why.features
    with pytest.raises(TypeError, match=r"view_estimators cannot be saved.*pickle"):
        viewfuse.save(model, tmp_path / "model.vf")
    assert not list(tmp_path.iterdir())
    for settings, message in [
        ({"view_estimators": {"nose": LogisticRegression()}}, "names 'nose'"),
        ({"view_estimators": LinearRegression()}, "needs a classifier for 'view0'"),
        ({"view_estimators": LogisticRegression(), "calibration": None}, "needs calibration"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            small.model(**settings).fit(small.X, small.y)


def wide(n_rows):
    rng, y = np.random.default_rng(n_rows), np.arange(n_rows) % 2
    return rng.normal(size=(n_rows, 610)) + 0.6 * y[:, None] * (np.arange(610) % 10 == 0), y


def test_a_folded_rotation_is_the_same_function_and_ignores_held_out_rows():
    X, y = wide(60)
    samples, _, settings = TrustedClassifier((600, 10))._read_training_data(X, y, None, None)
    features = Features.fit(samples, settings.scalings, True, 1)
    (span,) = Span.of_each([Split(features, samples[:40], samples[40:])], [0], seed=0)
    (network,) = linear_job(settings.networks, span.features, samples[:40]).networks
    network = network.with_first_weights(np.random.default_rng(0).normal(size=(50, 2)))
    weights = span.folded_in(network).layers[0].weights
    original, rotated = (
        np.hstack(own.views.matrices)[:40] for own in (span.original, span.features)
    )
    assert_allclose(original @ weights, rotated @ network.layers[0].weights, atol=0.01)
    assert np.linalg.matrix_rank(np.c_[original[:, :600].T, weights[:600]], 1e-3) == 40


def test_a_wide_view_learns_in_its_span_and_keeps_far_fewer_directions_than_rows():
    (X, y), (new, y_new) = wide(120), wide(500)
    estimator = TrustedClassifier((600, 10), trees=False, random_state=0).fit(X, y)
    assert estimator.score(new, y_new) > 0.85
    model = estimator._fitted.model
    networks = [n for own in model.members if 0 in own.views for n in own.networks]
    weights = np.hstack([*(n.layers[0].weights[:600] for n in networks), model.checks[0].axes])
    directions, sizes, _ = np.linalg.svd(weights, full_matrices=False)
    directions = directions[:, sizes > 1e-4 * sizes[0]]
    assert directions.shape[1] <= 120 / 3
    # With a first layer that spanned them, nothing of a training row would lie outside it.
    rows = model.scalers[0].transform(X[:, :600], np.arange(120))
    assert (np.square(rows @ directions).sum(axis=1) / np.square(rows).sum(axis=1)).max() < 0.7


def test_explicit_sizes_are_obeyed():
    model = TrustedClassifier((600, 10), hidden_layer_sizes=(70, 5), max_epochs=30, random_state=0)
    first = model.fit(*wide(120))._fitted.model.members[0].networks[0]
    assert (first.layer_sizes, model.n_epochs_) == ((70, 5, 2), 30)
    assert np.linalg.matrix_rank(first.layers[0].weights) == 70


@pytest.mark.parametrize(
    ("given", "units", "n_batches"),
    [({}, 128, 4), ({"batch_size": 128}, 128, 2), ({"max_epochs": 3}, 256, 2)],
)
def test_many_classes_on_few_rows_take_small_steps(monkeypatch, given, units, n_batches):
    jobs, train = [], _ensemble.train
    monkeypatch.setattr(
        _ensemble, "train", lambda own, **how: jobs.extend(own) or train(own, **how)
    )
    rng, y = np.random.default_rng(0), np.arange(320) % 40
    X = rng.normal(size=(40, 12))[y] + rng.normal(scale=0.1, size=(320, 12))
    model = TrustedClassifier((6, 6), trees=False, random_state=0, **given).fit(X, y)
    assert {job.recipe.n_batches for job in jobs} == {n_batches}
    assert {job.networks[0].layer_sizes for job in jobs} == {(units, 40), (40,)}
    assert model.score(X, y) > 0.9
