"""Scores with intervals, the worth of a view, and splits that keep copies together."""

import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from viewfuse import CISFClassifier, TrustedClassifier
from viewfuse.evaluation import compare, find_groups, make_splits, score_table, view_worth


def answers(rng, n_subjects, n_classes=2, rows_each=1, signal=1.0):
    """y, probabilities and groups. A subject's rows share a class, and most of their error."""
    groups = np.repeat(np.arange(n_subjects), rows_each)
    y = rng.integers(n_classes, size=n_subjects)[groups]
    noise = 0.9 * rng.normal(size=(n_subjects, n_classes))[groups]
    noise += 0.4 * rng.normal(size=noise.shape)
    return y, special.softmax(signal * (signal * np.eye(n_classes)[y] + noise), axis=1), groups


def test_two_classes_score_as_in_scikit_learn():
    y, probability, _ = answers(np.random.default_rng(0), 300)
    risk = probability[:, 1].round(1).clip(0.05, 0.95) + 0.01  # with ties
    table = score_table(np.array(["ill", "well"])[y], risk)
    assert (table.attrs["positive"], list(table)) == ("well", ["value", "low", "high"])
    assert table["value"].to_dict() == pytest.approx(
        {
            "auroc": metrics.roc_auc_score(y, risk),
            "average_precision": metrics.average_precision_score(y, risk),
            "accuracy": metrics.accuracy_score(y, risk > 0.5),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, risk > 0.5),
            "sensitivity": metrics.recall_score(y, risk > 0.5),
            "specificity": metrics.recall_score(y, risk > 0.5, pos_label=0),
            "log_loss": metrics.log_loss(y, risk),
            "brier": metrics.brier_score_loss(y, risk),
        }
    )
    assert ((table["low"] < table["value"]) & (table["value"] < table["high"])).all()


def test_the_positive_class_can_be_named():
    y, probability, _ = answers(np.random.default_rng(0), 100)
    second, first = (score_table(y, probability, positive=k)["value"] for k in (1, 0))
    assert first["sensitivity"] == pytest.approx(second["specificity"])
    expected = metrics.average_precision_score(y == 0, probability[:, 0])
    assert first["average_precision"] == pytest.approx(expected)
    pd.testing.assert_series_equal(score_table(y, probability[:, 0], positive=0)["value"], first)


def test_more_classes_are_averaged_and_found_by_name():
    y, probability, _ = answers(np.random.default_rng(0), 200, 4)
    names, truth = np.array([*"abcd"]), np.eye(4)[y]
    table = score_table(names[y], pd.DataFrame(probability, columns=names)[[*"cadb"]])
    counts = metrics.multilabel_confusion_matrix(y, probability.argmax(axis=1))
    expected = {
        "auroc": metrics.roc_auc_score(y, probability, multi_class="ovr"),
        "average_precision": metrics.average_precision_score(truth, probability),
        "sensitivity": metrics.recall_score(y, probability.argmax(axis=1), average="macro"),
        "specificity": np.mean(counts[:, 0, 0] / counts[:, 0].sum(axis=1)),
        "brier": np.square(probability - truth).sum(axis=1).mean(),
    }
    assert table["value"][list(expected)].to_dict() == pytest.approx(expected)
    assert table.attrs["positive"] is None


def test_rows_without_an_answer_are_left_out():
    y, probability, groups = answers(np.random.default_rng(0), 30, rows_each=2)
    expected = score_table(y[10:], probability[10:], groups=groups[10:])
    probability[:10] = np.nan
    pd.testing.assert_frame_equal(score_table(y, probability, groups=groups), expected)


def test_repeating_a_subject_does_not_narrow_the_intervals():
    y, probability, groups = answers(np.random.default_rng(0), 60)
    again = np.repeat(groups, 10)
    expected = score_table(y, probability)
    pd.testing.assert_frame_equal(
        score_table(y[again], probability[again], groups=again), expected, atol=2e-3
    )


def test_on_many_rows_the_intervals_are_centred():
    table = score_table(*answers(np.random.default_rng(0), 100_000, signal=2.5)[:2])
    place = (table["value"] - table["low"]) / (table["high"] - table["low"])
    assert place.between(0.35, 0.7).all()


def test_perfect_answers_on_few_rows_leave_a_doubt():
    y = np.arange(20) % 2
    low = score_table(y, 0.1 + 0.8 * y)["low"]
    assert 0.65 < low["sensitivity"] < 0.85  # 10 of 10: Clopper and Pearson give 0.69
    assert low["auroc"] < 0.95


@pytest.mark.parametrize(("n_classes", "rows_each", "signal"), [(2, 1, 2), (2, 5, 1), (3, 3, 1.5)])
def test_intervals_cover_the_truth(n_classes, rows_each, signal):
    rng = np.random.default_rng(0)
    truth = score_table(*answers(rng, 100_000, n_classes, 1, signal)[:2])["value"]
    covered = []
    for _ in range(100):
        y, probability, groups = answers(rng, 50, n_classes, rows_each, signal)
        table = score_table(y, probability, groups=groups)
        covered.append((table["low"] <= truth) & (truth <= table["high"]))
    assert np.mean(covered, axis=0).min() >= 0.9


@pytest.mark.parametrize(
    ("y", "probability", "options", "message"),
    [
        ([0, 0, 0, 1], [0.5] * 4, {}, "at least 2 subjects .* only 1"),
        ([0, 0, 1, 1], [0.5] * 4, {"groups": [*"aabc"]}, "at least 2 subjects with the class 0"),
        ([0, 0, 1, 1], [0.5] * 4, {"positive": "ill"}, "classes are '0', '1'"),
        ([0, 0, 1, 1], [0.5] * 3, {}, "y has 4 rows"),
        ([0, 0, 1, 1], [0.5, 0.5, 2, 0.5], {}, "must hold probabilities"),
        ([0, 0, 1, 1], [np.nan] * 4, {}, "at least 2 classes"),
        ([0, 0, 1, 1], np.full((4, 3), 1 / 3), {}, "for 3 classes, but y has 2"),
        ([0, 0, 1, None], [0.5] * 4, {}, "no class in row 3"),
        ([*"aabc"], pd.DataFrame({"a": [0.5] * 4, "b": 0.5}), {}, "classes 'c', but"),
        (np.eye(4), np.eye(4), {}, "one class per row"),
        (pd.Series([0, 0, 1, 1], [*"abcd"]), pd.Series(0.5, [*"dcba"]), {}, "another order"),
    ],
)
def test_score_table_refuses(y, probability, options, message):
    with pytest.raises(ValueError, match=message):
        score_table(y, probability, **options)


def study(rng, n_subjects=120, rows_each=1, clinic_signal=0.5):
    groups = np.repeat(np.arange(n_subjects), rows_each)
    y = rng.permutation(n_subjects)[groups] % 2

    def view(signal):
        shared = rng.normal(size=(n_subjects, 3))[groups]
        return signal * y[:, None] + shared + 0.2 * rng.normal(size=shared.shape)

    return {"clinic": view(clinic_signal), "omics": view(1.2), "noise": view(0)}, y, groups


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), CISFClassifier(), TrustedClassifier(max_epochs=10, random_state=0)],
)
def test_a_useful_view_gains_and_noise_does_not(model):
    X, y, _ = study(np.random.default_rng(0), 200)
    table = view_worth(model, X, y, baseline="clinic")
    assert (list(table.index), list(table)) == (list(X), ["alone", "gain", "low", "high"])
    assert table.loc["clinic"].isna().tolist() == [False, True, True, True]
    exact = special.ndtr(np.array([0.5, 1.2, 0]) * np.sqrt(3 / 2 / 1.04))
    assert table["alone"].tolist() == pytest.approx(exact, abs=0.125)
    assert table.loc["omics", "low"] > 0.05
    assert table.loc["noise", "low"] < 0


def test_the_auroc_is_that_of_each_fold_s_own_rows():
    X, y, _ = study(np.random.default_rng(0), 100)
    model, joined = KNeighborsClassifier(), np.c_[X["clinic"], X["omics"]]  # it gives many ties
    alone, both = (
        cross_val_score(model, x, y, scoring="roc_auc").mean() for x in (X["clinic"], joined)
    )
    table = view_worth(model, X, y, baseline="clinic")
    assert (table["alone"]["clinic"], table["gain"]["omics"]) == pytest.approx(
        (alone, both - alone)
    )


def test_without_a_baseline_a_view_is_added_to_all_the_others():
    X, y, _ = study(np.random.default_rng(0))
    alone = view_worth(CISFClassifier(), X, y)["gain"]["omics"]
    twice = view_worth(CISFClassifier(), X | {"again": X["omics"]}, y)["gain"]["omics"]
    assert alone > 0.1 > 0.02 > abs(twice)


@pytest.mark.parametrize(("rows_each", "clinic_signal"), [(1, 0.5), (4, 0)])
def test_false_gains_are_rare(rows_each, clinic_signal):
    rng, found = np.random.default_rng(0), []
    for _ in range(20):
        X, y, groups = study(rng, 40, rows_each, clinic_signal)
        X["omics"] = X["clinic"]
        table = view_worth(LogisticRegression(), X, y, groups=groups, baseline="clinic")
        found.append(table["low"][1:] > 0)
    assert np.mean(found, axis=0).max() <= 0.1


def test_one_frame_with_words_and_subjects_gives_what_its_views_do():
    X, y, groups = study(np.random.default_rng(0), 40, 3)
    frames = {name: pd.DataFrame(view).add_prefix(name) for name, view in X.items()}
    frames["clinic"]["ward"] = (groups + y) % 3
    frames["note"] = pd.DataFrame(
        {"note": np.array(["feels well", "in pain", "tired"])[groups % 3]}
    )
    frames["omics"].iloc[:20] = np.nan
    kinds = {"categorical": "ward", "text": "note", "max_epochs": 3}
    expected = view_worth(TrustedClassifier(**kinds), frames, y, groups=groups, baseline="clinic")
    model = TrustedClassifier(views={name: list(frame) for name, frame in frames.items()}, **kinds)
    table = pd.concat(frames.values(), axis=1).assign(patient=groups).iloc[:, ::-1]
    found = view_worth(model.set_params(group_column="patient"), table, y, baseline="clinic")
    pd.testing.assert_frame_equal(found, expected)


def test_a_view_that_only_the_first_rows_have():
    X, y, _ = study(np.random.default_rng(0), 300)
    X["omics"][40:] = np.nan
    assert view_worth(CISFClassifier(), X, y, baseline="clinic")["alone"]["omics"] > 0.8
    X["omics"][1:] = np.nan
    with pytest.raises(ValueError, match="fit on the views 'omics' failed"):
        view_worth(CISFClassifier(), X, y, baseline="clinic")


def test_settings_by_view_and_a_panel_follow_the_views_at_hand():
    X, y, _ = study(np.random.default_rng(0))
    model = TrustedClassifier(panel_size=4, scaling={"noise": "standard"}, max_epochs=3)
    assert view_worth(model, X, y, baseline="clinic")["low"]["omics"] > 0


def test_the_worth_of_sparse_views_for_label_sets():
    X, y, _ = study(np.random.default_rng(0))
    Y = np.c_[y, 1 - y].astype(float)
    Y[:10, 0] = np.nan
    table = view_worth(CISFClassifier(), list(map(sparse.csr_array, X.values())), Y)
    assert (table["low"] > 0).to_dict() == {"view0": False, "view1": True, "view2": False}


def test_a_terminal_shows_the_progress(capsys, monkeypatch):
    X, y, _ = study(np.random.default_rng(0))
    view_worth(CISFClassifier(), X, y)
    assert not capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    view_worth(CISFClassifier(), X, y)
    assert "/35" in capsys.readouterr().err


def test_view_worth_refuses():
    X, y, _ = study(np.random.default_rng(0))
    for change, message in [
        ({"baseline": "clinical"}, "'clinical' is not one of the views 'clinic', 'omics'"),
        ({"X": X["clinic"]}, "at least 2 views"),
        ({"y": np.r_[2, y[1:]]}, "at least 2 subjects with the class 2"),
        ({"y": y[1:]}, "120 rows, but y has 119"),
        ({"model": LogisticRegression(), "X": X["clinic"]}, "list or dict of views"),
    ]:
        with pytest.raises(ValueError, match=message):
            view_worth(**{"model": CISFClassifier(), "X": X, "y": y} | change)


def test_copies_of_noise_score_as_noise():
    rng = np.random.default_rng(0)
    rows = rng.permutation(400) % 200
    X, y = [view[rows] for view in rng.normal(size=(2, 200, 4))], rng.integers(2, size=200)[rows]
    nearest = KNeighborsClassifier(1)
    for cv in (None, 5):
        assert compare({"m": nearest}, X, y, cv=cv)["mean"]["clean", "accuracy", "m"] < 0.6
    assert view_worth(nearest, X, y)["alone"].max() < 0.6
    for split in make_splits(y, groups=find_groups(X)):
        assert not set(rows[split.train]) & set(rows[split.test])


def test_overlapping_windows_of_noise_score_as_noise():
    rng = np.random.default_rng(0)
    windows = np.lib.stride_tricks.sliding_window_view(rng.normal(size=(1029, 8)), 30, axis=0)
    X, y = np.hsplit(windows.mean(axis=2), 2), np.arange(1000) // 25 % 2
    X[0][-1], X[1][-1] = X[0][-2], X[1][-2]  # one copy must not undo the order
    assert view_worth(KNeighborsClassifier(), X, y)["alone"].max() < 0.65


def test_find_groups_joins_subjects_that_share_a_copy():
    X = (
        pd.DataFrame(np.random.default_rng(0).normal(size=(40, 4)))
        .assign(word="a")
        .rename(columns=str)
    )
    assert find_groups(X) is None
    assert find_groups(X, np.arange(40) // 10).tolist() == np.repeat([0, 1, 2, 3], 10).tolist()
    X.iloc[39] = X.iloc[0]
    assert find_groups(X, np.arange(40) // 10).tolist() == np.repeat([0, 1, 2, 0], 10).tolist()
