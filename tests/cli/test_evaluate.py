from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, train_test_split

import viewfuse
from viewfuse import metrics

FEATURES, LABELS = list("abcde"), ["calm", "sad", "loud"]


def test_a_saved_model_is_scored(run, model, songs):
    songs[FEATURES] += 0.1
    songs.to_csv("new.csv", index=False)
    result = run(f"evaluate {model} new.csv --max-error 0.1 --json -o scores.csv")
    scores, loaded = result.json["scores"], viewfuse.load(model)
    X, y = songs[FEATURES].to_numpy(), songs["genre"].to_numpy()
    assert result.err == ""
    assert scores["accuracy"] == loaded.score(X, y)
    expected = metrics.expected_calibration_error(y, loaded.predict_proba(X))
    assert scores["calibration_error"] == pytest.approx(expected, abs=1e-5)
    by_view = loaded.classes_[loaded.predict_opinion(X).view_probability.argmax(2)] == y[:, None]
    assert [view["accuracy"] for view in result.json["view_accuracy"]] == by_view.mean(0).tolist()
    table = run(f"predict {model} new.csv --max-error 0.1").table
    assert scores["accepted"] == table["accepted"].mean()
    assert scores["error_of_accepted"] == (table["label"] != y)[table["accepted"]].mean()
    assert pd.read_csv("scores.csv").iloc[0].to_dict() == pytest.approx({"run": 0, **scores})


def test_training_rows_are_recognised(run, presplit):
    run("fit split.npz -o m --method cisf")
    result = run("evaluate m split.npz --json")
    assert result.json["rows"] == 50
    assert "flatter" not in result.err
    assert "flatter" in run("evaluate m split.npz --rows all").err
    assert "flatter" in run("evaluate m split.npz --rows train").err
    run("fit split.npz -o m --method cisf --rows all")
    assert "flatter" in run("evaluate m split.npz").err


def test_unknown_classes_count_as_wrong(run, refused, model, songs):
    songs["genre"] = songs["genre"].replace({"rock": "punk"})
    songs.to_csv("new.csv", index=False)
    result = run(f"evaluate {model} new.csv --json")
    assert "'punk'" in result.err
    expected = viewfuse.load(model).score(songs[FEATURES].to_numpy(), songs["genre"])
    assert result.json["scores"]["accuracy"] == expected < 2 / 3
    songs.assign(genre=np.arange(150) % 3).to_csv("codes.csv", index=False)
    assert "the model knows ['folk'" in refused(f"evaluate {model} codes.csv")


def test_classes_follow_the_protocol_of_tmdl_oa(run, model, songs, short):
    report = run(f"evaluate songs.csv {short} --runs 2 --seed 5 --json").json
    X, y = songs[FEATURES].to_numpy(), songs["genre"].to_numpy()
    expected = []
    for seed in (5, 6):
        parts = train_test_split(np.arange(150), test_size=0.2, stratify=y, random_state=seed)
        train, test = map(np.sort, parts)
        own = clone(viewfuse.load(model)).set_params(random_state=seed).fit(X[train], y[train])
        expected.append(metrics.expected_calibration_error(y[test], own.predict_proba(X[test])))
    assert [r["calibration_error"] for r in report["runs"]] == pytest.approx(expected, abs=1e-4)
    assert report["scores"]["calibration_error"] == pytest.approx(np.mean(expected), abs=1e-4)
    deviation = report["standard_deviations"]["calibration_error"]
    assert deviation == pytest.approx(np.std(expected, ddof=1), abs=1e-4)
    assert len(run("evaluate songs.csv --method cisf --json").json["runs"]) == 10


def test_the_scores_are_those_of_compare(run, songs):
    report = run("evaluate songs.csv --method cisf --seed 3 --json").json
    models = {"cisf": viewfuse.CISFClassifier()}
    table = viewfuse.evaluation.compare(models, songs[FEATURES], songs["genre"], random_state=3)
    for score, mean in report["scores"].items():
        row = table.loc["clean", score, "cisf"]
        assert [mean, report["standard_deviations"][score]] == pytest.approx(row[:2].tolist())


def test_label_sets_follow_the_protocol_of_cisf(run, moods):
    grid = {"ridge": [1e-6, 0.3, 10.0]}
    flags = "--view-sizes 3,2 --search -o scores.csv --set"
    run(f"evaluate moods.csv {flags}", f"param_grid={grid}")
    written = pd.read_csv("scores.csv")
    X, Y = moods[FEATURES].to_numpy(), moods[LABELS].to_numpy()

    def precision(model, X, Y):
        return metrics.ranking_average_precision(Y, model.decision_function(X))

    assert len(written) == 5
    for seed, line in written.iterrows():
        train, validation, test = np.split(np.random.default_rng(seed).permutation(150), [105, 120])
        own = viewfuse.CISFClassifier((3, 2))
        search = GridSearchCV(own, grid, cv=[(train, validation)], scoring=precision, refit=False)
        own.set_params(**search.fit(X, Y).best_params_).fit(X[train], Y[train])
        assert line["chosen"] == f"ridge={own.ridge}"
        assert line["average_precision"] == pytest.approx(precision(own, X[test], Y[test]))
        assert line["hamming_loss"] == pytest.approx(np.mean(own.predict(X[test]) != Y[test]))


def test_a_file_s_own_split_is_used(run, presplit):
    X, y = presplit
    report = run("evaluate split.npz --method cisf --json").json
    expected = viewfuse.CISFClassifier().fit(X[:100], y[:100]).score(X[100:], y[100:])
    assert [r["accuracy"] for r in report["runs"]] == [expected]
    run("evaluate split.npz --method cisf --rows train --save-splits splits.csv")
    assert pd.read_csv("splits.csv")["run_9"].notna().tolist() == [True] * 100 + [False] * 50


def test_saved_splits_repeat_the_runs_in_any_order_of_lines(run, moods):
    moods.loc[0, "id"] = "=1+1"
    moods.to_csv("moods.csv", index=False)
    first = run("evaluate moods.csv --id id --seed 3 --save-splits splits.csv --json").json["runs"]
    table = pd.read_csv("splits.csv", dtype=str)
    assert table["id"][0] == "'=1+1"
    assert table["run_0"].value_counts().to_dict() == {"train": 105, "test": 30, "validation": 15}
    table.drop(columns="row")[::-1].to_csv("by_id.csv", index=False, sep=";", encoding="utf-8-sig")
    table.drop(columns="id")[::-1].to_csv("by_row.csv", index=False)
    for name in ("splits.csv", "by_id.csv", "by_row.csv"):
        assert run(f"evaluate moods.csv --id id --splits {name} --json").json["runs"] == first


def test_a_trusted_search_takes_given_validation_rows(run, songs, short):
    parts = np.repeat(["train", "validation", "test"], 50)
    pd.DataFrame({"row": range(150), "mine": parts}).to_csv("splits.csv", index=False)
    flags = (
        "--splits splits.csv --search --set calibration=none --set learning_rates=1e-9,0.01 --json"
    )
    (line,) = run(f"evaluate songs.csv {short} {flags}").json["runs"]
    assert "learning_rate=0.01" in line["chosen"]
    assert line["accuracy"] > 0.7


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace("test", "tset", 1), "holds 'tset'"),
        (lambda text: text.replace("test", "train"), "needs both train and test"),
        (
            lambda text: text.replace(",0003,", ",0004,"),
            "'0004' is not in the data, or comes twice",
        ),
        (lambda text: text[: text.index("149,")], "has 149 rows, but the data has 150"),
        (lambda text: text.replace("row,id", "a,b"), "needs a column 'row' or 'id'"),
        (lambda text: "", "not a table of splits"),
    ],
)
def test_splits_that_do_not_fit_are_refused(edit, message, run, refused, moods):
    run("evaluate moods.csv --runs 1 --save-splits splits.csv")
    Path("splits.csv").write_text(edit(Path("splits.csv").read_text()))
    assert message in refused("evaluate moods.csv --splits splits.csv -o scores.csv")


def test_labels_of_the_wrong_kind_are_refused(refused, model, moods):
    assert "predicts one class per row" in refused(f"evaluate {model} moods.csv --labels -3:")


def test_labels_that_fit_took_by_position_are_found_by_name(run, songs):
    songs["genre"] = np.arange(150) % 3
    songs.to_csv("old.csv", index=False)
    songs.assign(batch=np.arange(150) // 50).to_csv("new.csv", index=False)
    run("fit old.csv -o m --method cisf --labels -1")
    old, new = (run(f"evaluate m {name} --json").json["scores"] for name in ("old.csv", "new.csv"))
    assert new == old
