import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline

from viewfuse import CISFClassifier
from viewfuse.evaluation import fit_on_split, make_splits, score


@pytest.mark.parametrize("n_rows", [10, 30, 90, 593, 2407])
def test_cisf_splits_take_whole_tenths(n_rows):
    for split in make_splits(np.zeros((n_rows, 2))):
        assert len(split.train) == 7 * n_rows // 10
        assert len(split.test) == n_rows - 8 * n_rows // 10
        assert sorted(np.concatenate(split)) == list(range(n_rows))


def test_stratified_splits_keep_shares_and_train_on_a_class_s_only_row():
    y = np.repeat(["a", "b", "c"], [40, 1, 10])
    splits = make_splits(y)
    for split in splits:
        assert y[split.test].tolist() == ["a"] * 8 + ["c"] * 2
        assert sorted(np.concatenate(split)) == list(range(51))
    assert len({tuple(split.test) for split in splits}) == 10


def test_a_class_unknown_to_the_model_is_wrong_in_every_score():
    X = np.zeros((4, 1))
    with pytest.warns(UserWarning, match="fitted without '5'"):
        scores = score(DummyClassifier().fit(X, [0, 0, 0, 1]), X, [0, 0, 5, 5])
    assert scores == pytest.approx({"accuracy": 0.5, "macro_f1": 1 / 3, "calibration_error": 0.25})


@pytest.mark.parametrize("names", [["calm", "sad", "loud"], [7, 3, 5]])
@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline])
def test_label_columns_are_paired_by_name(names, wrap):
    X = np.random.default_rng(0).normal(size=(60, 3))
    Y = pd.DataFrame((X > 0).astype(int), columns=names)
    model = wrap(CISFClassifier()).fit(X, Y)
    assert score(model, X, Y[names[::-1]]) == score(model, X, Y) == score(model, X, Y.to_numpy())
    with pytest.raises(ValueError, match="but fit had"):
        score(model, X, Y.rename(columns={names[0]: "other"}))


def test_a_split_is_fitted_and_scored_on_a_dict_of_views():
    y = np.arange(60) % 3
    X = np.random.default_rng(0).normal(size=(60, 4)) + np.eye(3, 4)[y]
    (split,) = make_splits(y, n_runs=1)
    model = fit_on_split(CISFClassifier(), {"a": X[:, :2], "b": X[:, 2:]}, y, split)
    own = CISFClassifier((2, 2)).fit(X[split.train], y[split.train])
    np.testing.assert_allclose(model.coef_, own.coef_)
    test = X[split.test], y[split.test]
    assert score(model, *test)["accuracy"] == own.score(*test)


@pytest.mark.parametrize("n_groups", [2, 3, 20])
@pytest.mark.parametrize("has_classes", [True, False])
def test_splits_keep_groups_whole(has_classes, n_groups):
    groups = np.arange(120) % n_groups
    y = groups % 2 if has_classes else np.zeros((120, 3))
    for split in make_splits(y, groups=groups.astype(str)):
        assert sorted(np.concatenate(split)) == list(range(120))
        assert sum(len(set(groups[part])) for part in split) == n_groups
        assert len(set(groups[split.test])) == max(1, n_groups // 5)
        if has_classes and n_groups == 20:
            assert y[split.test].mean() == 0.5
