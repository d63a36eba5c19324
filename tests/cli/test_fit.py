import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import train_test_split

import viewfuse

FEATURES = list("abcde")


def test_classes_give_the_trusted_model_that_python_would(model, songs):
    loaded, X = viewfuse.load(model), songs[FEATURES].to_numpy()
    own = viewfuse.TrustedClassifier(
        (3, 2), hidden_layer_sizes=(8,), max_epochs=12, batch_size=16, random_state=0
    )
    assert loaded.get_params() == own.get_params()
    expected = own.fit(X, songs["genre"]).predict_proba(X)
    np.testing.assert_allclose(loaded.predict_proba(X), expected, atol=1e-5)


def test_label_sets_give_cisf(run, moods):
    report = run("fit moods.csv -o m --view p=a,b,c --view -5:-3 --labels -3: --json").json
    assert [(v["name"], v["features"]) for v in report["views"]] == [("p", 3), ("view1", 2)]
    X, Y = moods[FEATURES].to_numpy(), moods[["calm", "sad", "loud"]]
    expected = viewfuse.CISFClassifier((3, 2)).fit(X, Y).decision_function(X)
    np.testing.assert_allclose(viewfuse.load("m").decision_function(X), expected, atol=1e-9)


def test_a_model_without_folds_is_scored_by_a_second_one(run, songs, short):
    run(f"fit songs.csv -o m {short} --set calibration=none --held-out held.csv")
    loaded, X, y = viewfuse.load("m"), songs[FEATURES].to_numpy(), songs["genre"].to_numpy()
    parts = train_test_split(np.arange(150), test_size=0.2, stratify=y, random_state=0)
    train, test = map(np.sort, parts)
    expected = clone(loaded).fit(X[train], y[train]).predict_proba(X[test])
    written = pd.read_csv("held.csv").filter(like="score_").dropna()
    assert written.index.tolist() == test.tolist()
    np.testing.assert_allclose(written, expected, atol=1e-5)
    least = np.sort(expected[np.arange(30), test % 3])[31 // 5 - 1]
    sets = loaded.predict_set(X, error=0.2)
    assert np.mean(sets == (loaded.predict_proba(X) >= least)) > 0.99


def test_the_seed_repeats_a_file(run, model, short):
    run(f"fit songs.csv -o same {short}")
    run(f"fit songs.csv -o other --seed 1 {short}")
    assert Path(model).read_bytes() == Path("same").read_bytes()
    assert viewfuse.load("other").history_["loss"][0] != viewfuse.load("same").history_["loss"][0]


@pytest.mark.parametrize(("flag", "rows"), [("", 100), ("--rows all", 150)])
def test_a_file_s_test_rows_stay_out_unless_asked_for(flag, rows, run, presplit):
    X, y = presplit
    result = run(f"fit split.npz -o m --method cisf {flag}")
    assert ("using its 100 train rows" in result.err) == (not flag)
    expected = viewfuse.CISFClassifier().fit(X[:rows], y[:rows]).coef_
    np.testing.assert_allclose(viewfuse.load("m").coef_, expected)


@pytest.mark.parametrize(
    ("flags", "estimator", "options"),
    [
        ("--preset cisf --set eta=2", "CISFClassifier", {"solver": "alm", "eta": 2}),
        (
            "--method cisf --search --set cv=2 --set common=false",
            "CISFClassifierCV",
            {"common": False},
        ),
        (
            "--preset tmc --set max-epochs=9 --set scaling=none",
            "TrustedClassifier",
            {"scaling": None},
        ),
        (
            "--search --set cv=2 --set learning_rates=0.01,0.02 --set max_epochs=9",
            "TrustedClassifierCV",
            {"learning_rates": (0.01, 0.02)},
        ),
    ],
)
def test_flags_choose_the_estimator(flags, estimator, options, run, songs):
    report = run(f"fit songs.csv -o m --holdout 0 --json {flags}").json
    loaded = viewfuse.load("m")
    assert report["estimator"] == type(loaded).__name__ == estimator
    assert options.items() <= loaded.get_params().items()
    assert report["held_out"] == getattr(loaded, "held_out_scores_", None)


def test_cisf_takes_blank_cells_and_missing_views(run, moods):
    X, Y = moods[FEATURES].to_numpy(copy=True), moods[["calm", "sad", "loud"]].to_numpy()
    X[0, 3:] = X[1, 0] = X[2, 0] = np.nan
    moods[FEATURES] = X
    moods.to_csv("gaps.csv", index=False)
    result = run("fit gaps.csv -o m --view-sizes 3,2 --json")
    gaps = [(view["blank_cells"], view["missing_rows"]) for view in result.json["views"]]
    assert gaps == [(2, 0), (0, 1)]
    expected = viewfuse.CISFClassifier((3, 2)).fit(X, Y).decision_function(X)
    np.testing.assert_allclose(run("predict m gaps.csv").table.filter(like="score_"), expected)


def test_too_few_rows_to_hold_out_still_give_a_model(run, songs):
    songs[:6].to_csv("few.csv", index=False)
    assert "No rows are held out" in run("fit few.csv -o m --method cisf --labels genre").err
    assert len(viewfuse.load("m").classes_) == 3


def test_a_terminal_gets_a_progress_bar_that_the_model_does_not_keep(
    run, songs, short, monkeypatch
):
    assert run(f"fit songs.csv -o m {short}").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "100%" in run(f"fit songs.csv -o m {short}").err
    assert not viewfuse.load("m").verbose


def test_classes_that_differ_only_in_spelling_are_pointed_out(run, songs):
    songs.loc[0, "genre"], songs.loc[1, "genre"] = "FOLK", "jazz."
    songs.to_csv("typed.csv", index=False)
    assert "'FOLK' and 'folk'; 'jazz' and 'jazz.'" in run("fit typed.csv -o m --method cisf").err
    assert len(viewfuse.load("m").classes_) == 5
