"""A model that needs only a few columns, with honest held-out scores."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression

import viewfuse
from viewfuse import TrustedClassifier, TrustedMultiLabelClassifier

VIEWS = {"genes": "g*", "noise": "n*", "person": ["age", "kind"]}
QUICK = {"hidden_layer_sizes": (16,), "random_state": 0}


def study(n_rows):
    rng = np.random.default_rng(n_rows)
    y = rng.integers(2, size=n_rows)
    genes = pd.DataFrame(np.exp(rng.normal(size=(n_rows, 200)))).add_prefix("g")
    genes["g7"], genes["g90"] = genes.g7 * np.exp(1.5 * y), genes.g90 / np.exp(1.5 * y)
    kind = np.where(rng.random(n_rows) < 0.15 + 0.7 * y, "p", rng.choice(["q", "r"], n_rows))
    noise = pd.DataFrame(rng.normal(size=(n_rows, 30))).add_prefix("n")
    return genes.join(noise).assign(age=rng.normal(50, 9, n_rows), kind=kind), y


@pytest.mark.parametrize("calibration", ["cv", None])
def test_a_panel_finds_the_columns_and_needs_no_other(tmp_path, calibration):
    (X, y), (new, y_new) = study(200), study(1000)
    model = TrustedClassifier(views=VIEWS, panel_size=3, calibration=calibration, **QUICK).fit(X, y)
    panel = model.panel_.loc[["g7", "g90", "kind"]]
    assert panel.view.tolist() == ["genes", "genes", "person"]
    assert panel.direction.tolist() == [1, -1, 0]
    assert (panel.frequency > 0.8).all()
    assert model.view_names_ == ["genes", "person"]
    assert model.score(new, y_new) > 0.88
    viewfuse.save(model, tmp_path / "panel.vf")
    loaded, few = viewfuse.load(tmp_path / "panel.vf"), new[["kind", "g90", "g7"]]
    assert_array_equal(loaded.predict_proba(few), model.predict_proba(new))
    pd.testing.assert_frame_equal(loaded.panel_, model.panel_)
    if calibration:
        assert model.held_out_scores_["accuracy"] == pytest.approx(
            model.score(new, y_new), abs=0.05
        )
        assert loaded.predict_set(few)[np.arange(1000), y_new].mean() > 0.85
        assert set(model.explain(few).features.any().loc[lambda used: used].index) == set(few)
    with pytest.raises(ValueError, match="fitted on many of these rows"):
        loaded.calibrate(X[few.columns], y)
    assert loaded.calibrate(few, y_new).n_calibration_rows_ == 1000


@pytest.mark.parametrize("n_views", [1, 20])
def test_a_panel_of_noise_claims_nothing(n_views):
    X, y = np.random.default_rng(n_views).normal(size=(100, 1000)), np.arange(100) % 2
    model = TrustedClassifier([1000 // n_views] * n_views, panel_size=5, **QUICK)
    with pytest.warns(UserWarning, match="no better than the class frequencies"):
        scores = model.fit(X, y).held_out_scores_
    assert scores["log_loss"] > scores["baseline_log_loss"] - 0.01
    assert np.abs(model.predict_proba(X) - 0.5).mean() < 0.15


def test_the_direction_names_the_class_or_label_if_there_are_more_than_two():
    rng, y = np.random.default_rng(0), np.arange(150) % 3
    X, Y = (
        rng.normal(size=(150, 40)) + 3 * np.eye(3, 40)[y],
        pd.DataFrame(np.eye(3)[y], columns=list("abc")),
    )
    for estimator, target in [
        (TrustedClassifier, Y.idxmax(axis=1)),
        (TrustedMultiLabelClassifier, Y),
    ]:
        panel = estimator(panel_size=3, **QUICK).fit(X, target).panel_
        assert panel.direction.to_dict() == {"x0": "a", "x1": "b", "x2": "c"}


def test_a_panel_shows_its_progress_when_asked(small, capsys):
    small.model(panel_size=4, verbose=True).fit(small.X, small.y)
    assert "240/240" in capsys.readouterr().err


@pytest.mark.parametrize(
    "settings",
    [
        *({"panel_size": size} for size in (0, -1, 2.5, "3", True, 16)),
        {"panel_size": 3, "scaling": "sqrt"},
        {"panel_size": 3, "view_estimators": LogisticRegression()},
    ],
    ids=str,
)
def test_a_panel_that_cannot_be_had_is_refused(small, settings):
    with pytest.raises(ValueError, match="panel_size"):
        small.model(**settings).fit(np.abs(small.X), small.y)


def test_a_panel_from_the_most_views_predicts():
    """So many leave no room for a joined network, though the panel's few would."""
    rng, y = np.random.default_rng(0), np.arange(160) % 2
    X = rng.normal(size=(160, 32)) + 3 * y[:, None] * (np.arange(32) < 3)
    model = TrustedClassifier([1] * 32, panel_size=3, max_epochs=3, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.95
