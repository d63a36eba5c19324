from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from tests.synthetic import make_multiclass, make_multilabel
from viewfuse import CISFClassifier, TrustedClassifier
from viewfuse.datasets import add_conflict, add_noise, drop_views
from viewfuse.evaluation import Split, compare, fit_on_split, friedman_test, make_splits
from viewfuse.evaluation._statistics import Record, corrected_t_test, summarize

VIEWS, Y = make_multiclass(120, (4, 3), 3)
X = np.hstack(VIEWS)


def runs_of(table, *key):
    return table.loc[key].filter(like="run_").to_numpy()


def test_scores_are_those_of_scikit_learn():
    logistic = LogisticRegression(C=0.05)  # too unsure to reach the floor of the log loss
    models = {"logistic": logistic, "ridge": RidgeClassifier(), "own": CISFClassifier()}
    names, scoring = np.array(["x", "y", "z"])[Y], {"balanced": "balanced_accuracy"}
    table = compare(models, VIEWS, names, cv=3, scoring=scoring)
    scorers = ["accuracy", "f1_macro", "neg_log_loss", "balanced_accuracy"]
    expected = cross_validate(logistic, X, names, cv=3, scoring=scorers)
    for score, scorer in zip(
        ["accuracy", "macro_f1", "log_loss", "balanced"], scorers, strict=True
    ):
        values = np.abs(expected[f"test_{scorer}"])
        row = table.loc["clean", score, "logistic"]
        assert runs_of(table, "clean", score, "logistic") == pytest.approx(values, rel=1e-5)
        assert [row["mean"], row["std"]] == pytest.approx([values.mean(), values.std(ddof=1)], 1e-4)
    own = cross_validate(CISFClassifier((4, 3)), X, names, cv=3)["test_score"]
    assert runs_of(table, "clean", "accuracy", "own") == pytest.approx(own)
    assert table.loc["clean", "log_loss"]["mean"].isna().tolist() == [False, True, True]
    assert table.loc["clean", "accuracy"].index.tolist() == list(models)


def test_the_log_loss_has_a_floor_and_counts_an_unknown_class():
    y = np.array([0, 1, 0, 0, 1, 2])
    with pytest.warns(UserWarning, match="fitted without"):
        table = compare(
            {"prior": DummyClassifier()}, X[:6], y, cv=[(np.arange(4), np.array([4, 5]))]
        )
    assert table.loc["clean", "log_loss", "prior"]["mean"] == pytest.approx(-np.log(25e-6) / 2)


def test_the_corrected_t_test_against_known_values():
    differences = np.array([1.0, 2, 3, 4, 5])
    assert corrected_t_test(differences, 0) == pytest.approx(stats.ttest_1samp(differences, 0)[1])
    # t = 3 / sqrt((1/5 + 1/4) * 2.5) = sqrt(8). With 4 degrees of freedom, p = 1 - s(3 - s²)/2,
    # where s² = t² / (4 + t²).
    assert corrected_t_test(-differences, 1 / 4) == pytest.approx(1 - (2 / 3) ** 0.5 * 7 / 6)
    assert corrected_t_test(np.zeros(5), 1 / 4) == 1


def test_p_values_are_against_the_first_model():
    tree = DecisionTreeClassifier(max_depth=1)
    table = compare({"first": LogisticRegression(), "tree": tree}, X, Y, cv=5)
    first, second = (runs_of(table, "clean", "accuracy", name) for name in ("first", "tree"))
    t = stats.ttest_rel(first, second).statistic / np.sqrt(1 + 5 / 4)
    expected = [np.nan, 2 * stats.t.sf(abs(t), 4)]
    np.testing.assert_allclose(table.loc["clean", "accuracy"]["p_value"], expected)
    repeated = make_splits(Y, n_runs=1) * 3
    assert compare({"a": tree, "b": tree}, X, Y, cv=repeated)["p_value"].isna().all()


def table_of(**means):
    records = [
        Record("clean", score, model, 0, value)
        for score in ("accuracy", "log_loss")
        for model, value in means.items()
    ]
    return summarize(records, make_splits(Y, n_runs=1))


def test_friedman_s_test_against_known_values():
    tables = [table_of(a=3, b=2, c=1)] * 2 + [table_of(c=1, a=3, b=2), table_of(a=2, b=3, c=1)]
    result = friedman_test(tables)
    assert result.loc["clean", "accuracy"]["mean_rank"].tolist() == [1.25, 1.75, 3]
    assert result.loc["clean", "log_loss"]["mean_rank"].tolist() == [2.75, 2.25, 1]
    # 12 N / (k (k + 1)) * sum((rank - 2)²) = 6.5, whose tail with 2 degrees is exp(-6.5 / 2).
    np.testing.assert_allclose(result["p_value"], np.exp(-3.25))
    assert (friedman_test([table_of(a=1, b=1, c=1)] * 2).to_numpy() == [2, 1]).all()
    with pytest.raises(ValueError, match="3 or more models"):
        friedman_test([table_of(a=1, b=2)] * 2)
    with pytest.raises(ValueError, match="same models"):
        friedman_test([tables[0], table_of(a=1, b=2, d=3)])


def test_all_models_meet_the_same_faults_and_seeds():
    corruptions = {
        "noise": partial(add_noise, view=[0, 1], intensity=3),
        "swapped": add_conflict,
        "missing": drop_views,
    }
    forest = make_pipeline(SimpleImputer(), RandomForestClassifier(3))
    table = compare({"a": forest, "b": forest}, VIEWS, Y, corruptions=corruptions, cv=2)
    assert table.index.unique("condition").tolist() == ["clean", *corruptions]
    assert (table.drop(index="fit_time", level="score").xs("b", level="model").p_value == 1).all()
    assert forest[-1].random_state is None

    train, test = list(StratifiedKFold(2).split(X, Y))[1]
    forest.set_params(randomforestclassifier__random_state=1).fit(X[train], Y[train])
    swapped = add_conflict([view[test] for view in VIEWS], Y[test], random_state=1)[0]
    expected = forest.score(np.hstack(swapped), Y[test])
    assert table.loc["swapped", "accuracy", "a"]["run_1"] == expected


@pytest.mark.filterwarnings("ignore:The column .word. .* gives the label away")
def test_named_views_with_words_reach_both_kinds_of_model():
    words = pd.DataFrame({"word": np.array(["x", "y", "z"])[Y]})
    views = {"numbers": pd.DataFrame(VIEWS[0], columns=list("abcd")), "words": words}
    encoder = make_column_transformer((OneHotEncoder(), ["word"]))
    models = {"own": CISFClassifier(), "other": make_pipeline(encoder, RidgeClassifier())}
    corruptions = {"noise": partial(add_noise, view=0), "swapped": partial(add_conflict, view=1)}
    accuracy = compare(models, views, Y, corruptions=corruptions, cv=2)["mean"][:, "accuracy"]
    assert accuracy["clean", "own"] > 0.95
    assert accuracy[:, "other"].tolist() == [1, 1, 0]


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_search_keeps_groups_whole(in_pipeline):
    """Each subject's rows are alike and its class is random, so only a leak can score well."""
    rng, groups = np.random.default_rng(0), np.arange(400) % 80
    rows, y = rng.normal(size=(80, 3))[groups], rng.integers(2, size=80)[groups]
    rows += rng.normal(size=rows.shape) / 1000
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1]}, cv=3)
    model = make_pipeline(SimpleImputer(), search) if in_pipeline else search
    scoring = {"inner": lambda fitted, *_: (fitted[-1] if in_pipeline else fitted).best_score_}
    for given, is_leaky in [(groups, False), (None, True)]:
        means = compare({"m": model}, rows, y, groups=given, cv=2, scoring=scoring)["mean"]
        assert (means["clean", :, "m"][["accuracy", "inner"]] > 0.8).tolist() == [is_leaky] * 2


def test_a_search_chooses_by_the_validation_rows_and_trains_on_none_of_them():
    split = Split(np.arange(60), np.arange(60, 90), np.arange(90, 120))
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [60, 5]})
    model = fit_on_split(search, VIEWS, Y, split)
    assert (model.n_neighbors, model.n_samples_fit_) == (5, 60)


def test_a_wrapped_estimator_must_be_told_the_views():
    compare({"own": make_pipeline(SimpleImputer(), CISFClassifier((4, 3)))}, VIEWS, Y, cv=2)
    with pytest.warns(UserWarning, match="take them for one view"):
        compare({"own": make_pipeline(SimpleImputer(), CISFClassifier())}, VIEWS, Y, cv=2)


def test_label_sets():
    views, labels = make_multilabel(120, (4, 3), 3)
    forest = RandomForestClassifier(5, random_state=0)
    table = compare({"forest": forest, "ridge": Ridge()}, views, labels, cv=KFold(2))
    rows, first = np.hstack(views), table["run_0"]["clean"]
    on = np.array(forest.fit(rows[60:], labels[60:]).predict_proba(rows[:60]))[:, :, 1].T
    expected = metrics.log_loss(labels[:60].ravel(), on.ravel().clip(1e-4, 1 - 1e-4))
    assert first["log_loss", "forest"] == pytest.approx(expected, abs=1e-3)
    chosen = Ridge().fit(rows[60:], labels[60:]).predict(rows[:60]) > 0.5
    assert first["hamming_loss", "ridge"] == pytest.approx(np.mean(chosen != labels[:60]))


def test_a_trusted_model_gives_its_probabilities():
    model = TrustedClassifier(calibration=None, max_epochs=20, random_state=0)
    (split,) = make_splits(Y, n_runs=1)
    table = compare({"own": model}, VIEWS, Y, cv=[split])
    model.set_params(view_sizes=(4, 3)).fit(X[split.train], Y[split.train])
    of_truth = model.predict_proba(X[split.test])[np.arange(24), Y[split.test]]
    expected = -np.log(of_truth.clip(1e-4)).mean()
    assert table.loc["clean", "log_loss", "own"]["mean"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"models": [RidgeClassifier()]}, "must be a dict"),
        ({"models": {"ridge": Ridge()}}, "no classifier"),
        ({"y": Y[:100]}, "120 rows, but y has 100"),
        ({"X": X, "corruptions": {"a": drop_views}}, "list or dict of views"),
        ({"corruptions": {"clean": drop_views}}, "cannot be named"),
        ({"corruptions": {"a": lambda views, random_state: views}}, "must return"),
        ({"cv": [(np.arange(80), np.arange(70, 120))]}, "rows '70'.* in two parts"),
        ({"cv": make_splits(Y), "groups": np.arange(120) // 4}, "groups .* in two parts"),
        ({"scoring": "roc_auc"}, "scoring must be a dict"),
        ({"X": {"a": X, "b": None}}, "but 'b' cannot be"),
        ({"X": {"a": X, "b": pd.DataFrame({"w": ["x", "y"] * 60})}}, "'b' holds more than"),
        ({"y": np.array([*Y[1:].astype(str), np.nan], dtype=object)}, "no class in row 119"),
        (
            {"cv": [(np.arange(1, 120), [0])], "corruptions": {"a": add_conflict}},
            "'a' failed on the test rows of split 0: y holds only one class",
        ),
        ({"random_state": None}, "must be an integer"),
        ({"scoring": {"accuracy": "accuracy"}}, "scored already"),
    ],
)
def test_bad_input(bad, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"models": {"ridge": RidgeClassifier()}, "X": VIEWS, "y": Y} | bad)


def test_frames_with_and_without_column_names_are_joined():
    frames = [pd.DataFrame(VIEWS[0]), pd.DataFrame(VIEWS[1], columns=list("abc"))]
    tables = [compare({"a": RidgeClassifier()}, views, Y, cv=2) for views in (frames, VIEWS)]
    assert runs_of(tables[0], "clean", "accuracy", "a") == pytest.approx(
        runs_of(tables[1], "clean", "accuracy", "a")
    )


def test_labels_of_a_nullable_type_score_as_plain_ones():
    views, Y = make_multilabel(60, (4, 3), 3)
    models = {"ridge": RidgeClassifier()}
    plain, nullable = (
        compare(models, views, pd.DataFrame(Y).astype(kind), cv=2).drop("fit_time", level="score")
        for kind in (int, "Int64")
    )
    pd.testing.assert_frame_equal(plain, nullable)
    with pytest.raises(ValueError, match="Pass each table whole"):
        friedman_test([plain.loc["clean"]] * 2)
