import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit

from viewfuse import TrustedClassifier, TrustedClassifierCV

RATES, WEIGHTS = [0.02, 0.002], [0.0, 1.0]


@pytest.mark.parametrize(
    ("cv", "settings"),
    [
        (4, {}),  # folds of 112 and 113 rows share a stack
        (4, {"batch_size": 56, "class_weight": "balanced"}),  # two or three batches
        (TimeSeriesSplit(2), {"kl_weight": 0.1, "kl_warmup_epochs": 3}),
        (
            GroupKFold(2),
            {"calibration": None, "discount": False},
        ),  # GridSearchCV gives fit no groups
        (2, {"early_stopping": True, "n_iter_no_change": 1, "max_epochs": 15}),
    ],
)
def test_search_agrees_with_separate_fits(small, trainer, cv, settings):
    X, rng = np.hstack([small.X, np.tile(small.X, 8)]), np.random.default_rng(0)
    X[::6, :6] = np.nan
    extras = {"sample_weight": rng.integers(0, 200, 150)}
    if isinstance(cv, GroupKFold):
        extras["groups"] = np.arange(150) % 7
    settings = settings | {"view_sizes": (6, 9, 120)}
    shared = {"cv": cv, "scoring": "neg_log_loss"}
    apart = GridSearchCV(
        small.model(**settings), {"learning_rate": RATES, "consistency_weight": WEIGHTS}, **shared
    ).fit(X, small.y, **extras)
    stacked = small.model(
        TrustedClassifierCV, learning_rates=RATES, consistency_weights=WEIGHTS, **shared, **settings
    ).fit(X, small.y, **extras)

    assert stacked.cv_results_["params"] == apart.cv_results_["params"]
    for name in stacked.cv_results_.keys() - {"params"}:
        assert_allclose(stacked.cv_results_[name], apart.cv_results_[name], atol=1e-4, err_msg=name)
    assert stacked.best_params_ == apart.best_params_
    assert stacked.best_score_ == pytest.approx(apart.best_score_, abs=1e-4)
    assert_array_equal(stacked.predict_proba(X), apart.predict_proba(X))


def test_takes_named_views_and_a_class_that_a_fold_lacks(small):
    views = [pd.DataFrame(view).add_prefix("column ") for view in small.views]
    y = np.array(["a", "b", "c"])[small.y]
    split = [(np.flatnonzero(y != "b"), np.arange(150))]
    search = small.model(TrustedClassifierCV, learning_rates=[0.03], cv=split).fit(views, y)
    assert 0.55 < search.best_score_ <= 2 / 3 < search.score(views, y)
    assert len(pd.DataFrame(search.cv_results_)) == 1


def test_a_diverging_candidate_ranks_last_and_harms_no_other(small):
    def search(rates):
        return small.model(TrustedClassifierCV, learning_rates=rates, cv=2).fit(small.X, small.y)

    with pytest.warns(FitFailedWarning, match=r"1e\+30"):
        found = search([1e30, 0.01])
    assert found.cv_results_["rank_test_score"].tolist() == [2, 1]
    assert found.best_score_ == search([0.01]).best_score_
    with pytest.raises(ValueError, match="Every candidate diverged"):
        search([1e30])


@pytest.mark.parametrize("values", [[], [-1.0], [np.nan], [[0.1]], ["0.1"], 0.1])
@pytest.mark.parametrize("name", ["learning_rates", "consistency_weights"])
def test_bad_candidates(small, name, values):
    with pytest.raises(ValueError, match=name):
        small.model(TrustedClassifierCV, **{name: values}).fit(small.X, small.y)


@pytest.mark.parametrize("preset", [None, "tmdl-oa", "tmc", "ecml"])
def test_settings_are_the_classifiers(preset):
    one, search = (
        (kind.from_preset(preset) if preset else kind()).get_params()
        for kind in (TrustedClassifier, TrustedClassifierCV)
    )
    assert one.pop("learning_rate") in search.pop("learning_rates")
    assert one.pop("consistency_weight") in search.pop("consistency_weights")
    assert search == one | {"cv": 5, "scoring": None}
