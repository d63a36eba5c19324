"""Sets, bounds, states and explanations are those of the Python calls."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import viewfuse

FEATURES, LABELS = list("abcde"), ["calm", "sad", "loud"]


def joined(names, chosen):
    return ["|".join(np.array(names)[row]) for row in chosen]


@pytest.fixture
def fresh(songs, moods):
    """fresh.csv and fresh_moods.csv: the labels of songs.csv and moods.csv, with other features."""
    noise = np.random.default_rng(1).normal(size=(150, 5)).round(3) / 2
    tables = songs.copy(), moods.copy()
    for table in tables:
        table[FEATURES] += noise
    tables[1].loc[::7, "sad"] = np.nan
    return tables


@pytest.fixture
def files(run, fresh):
    fresh[0].to_csv("fresh.csv", index=False)
    fresh[1].to_csv("fresh_moods.csv", index=False)


@pytest.fixture
def set_model(run, moods, short):
    moods.assign(calm=moods.calm.where(moods.index % 5 > 0)).to_csv("moods.csv", index=False)
    run(f"fit moods.csv --method trusted -o moods.vf {short} --set threshold=macro")
    return "moods.vf"


@pytest.mark.parametrize(("more", "confidence"), [("", 0.9), ("--confidence 0.8 --by-class", 0.8)])
def test_predict_for_classes(more, confidence, run, model, songs):
    flags = f"--max-error 0.3 --set-error 0.1 {more}"
    table = run(f"predict {model} songs.csv --check-views {flags}").table
    fitted, X = viewfuse.load(model), songs[FEATURES]
    accepted = fitted.accept(X, max_error=0.3, confidence=confidence)
    sets = fitted.predict_set(X, error=0.1, by_class=bool(more))
    assert accepted.any()
    assert (table.accepted.tolist(), table.set.tolist()) == (
        [*accepted],
        joined(fitted.classes_, sets),
    )
    np.testing.assert_array_equal(table.filter(like="state_"), fitted.check_views(X))
    scores = run(f"evaluate {model} songs.csv --json {flags}").json["scores"]
    covered = sets[np.arange(150), np.arange(150) % 3]
    expected = accepted.mean(), covered.mean(), sets.sum(axis=1).mean()
    assert (scores["accepted"], scores["set_coverage"], scores["set_size"]) == pytest.approx(
        expected
    )


def test_predict_for_label_sets(run, set_model, moods):
    table = run(f"predict {set_model} moods.csv --set-error 0.1 --check-views").table
    fitted, X = viewfuse.load(set_model), moods[FEATURES]
    opinion = fitted.predict_opinion(X)
    expected = {"score": fitted.predict_proba(X), "label": fitted.predict(X)}
    expected |= {"uncertainty": opinion.uncertainty, "conflict": opinion.conflict}
    for prefix, values in expected.items():
        np.testing.assert_allclose(table[[f"{prefix}_{n}" for n in LABELS]], values, atol=1e-6)
    assert table.labels.tolist() == joined(LABELS, fitted.predict(X) == 1)
    assert table.set.tolist() == joined(LABELS, fitted.predict_set(X, error=0.1))
    np.testing.assert_array_equal(table.filter(like="state_"), fitted.check_views(X))


def test_evaluate_for_label_sets(run, set_model, fresh, files, short):
    pytest.importorskip("matplotlib")
    report = run(f"evaluate {set_model} fresh_moods.csv --set-error 0.1 --json").json
    fitted, Y = viewfuse.load(set_model), fresh[1][LABELS].to_numpy()
    wrong = (fitted.predict(fresh[1][FEATURES]) != Y)[~np.isnan(Y)]
    assert report["scores"]["hamming_loss"] == pytest.approx(wrong.mean(), abs=0.01)
    assert (report["labels"]["unknown"], len(report["view_accuracy"])) == (22, 2)
    assert report["scores"]["set_coverage"] > 0.7
    protocol = run(f"evaluate moods.csv --method trusted --runs 1 --plots p --json {short}").json
    assert (protocol["estimator"], len(protocol["plots"])) == ("TrustedMultiLabelClassifier", 5)


@pytest.mark.parametrize("kind", ["classes", "label sets"])
@pytest.mark.parametrize("is_named", [False, True])
def test_explain(kind, is_named, run, songs, request):
    path = request.getfixturevalue("model" if kind == "classes" else "set_model")
    label = ("jazz" if kind == "classes" else "sad") if is_named else None
    table = run(f"explain {path} songs.csv", *["--label", label] * is_named).table
    found = viewfuse.load(path).explain(songs[FEATURES], label=label)
    assert table.label.tolist() == found.label.tolist()
    np.testing.assert_allclose(table.filter(regex="^view_"), found.views, atol=1e-5)
    np.testing.assert_allclose(table.filter(regex="^column_"), found.features, atol=1e-5)
    np.testing.assert_allclose(table.log_odds, found.log_odds, atol=1e-5)


def test_explain_reports_and_plots(run, model):
    pytest.importorskip("matplotlib")
    report = run(f"explain {model} songs.csv -o why.csv --plots p --json").json
    sizes = pd.read_csv("why.csv").filter(regex="^column_").abs().mean()
    assert f"column_{report['column_effects'][0]['column']}" == sizes.idxmax()
    assert [Path(path).read_bytes()[1:4] for path in report["plots"]] == [b"PNG"] * 2


@pytest.mark.parametrize("kind", ["classes", "label sets"])
def test_calibrate(kind, run, fresh, files, request):
    is_set = kind == "label sets"
    path = request.getfixturevalue("set_model" if is_set else "model")
    run(f"calibrate {path} {'fresh_moods' if is_set else 'fresh'}.csv -o checked.vf")
    X, y = fresh[is_set][FEATURES], fresh[is_set][LABELS if is_set else "genre"]
    before = viewfuse.load(path).predict_set(X, error=0.05)
    expected = viewfuse.load(path).calibrate(X, y).predict_set(X, error=0.05)
    np.testing.assert_array_equal(viewfuse.load("checked.vf").predict_set(X, error=0.05), expected)
    assert (before != expected).any()


def test_a_preset_needs_its_holdout(run, refused, songs):
    command = "fit songs.csv --view-sizes 3,2 --preset tmc --set max_epochs=5 -o m.vf --json"
    assert run(command).json["held_out"]["rows"] == 30
    assert "set" in run("predict m.vf songs.csv --set-error 0.2 --max-error 0.9").table
    run(command, "--holdout", 0)
    assert "--holdout above 0" in refused("predict m.vf songs.csv --set-error 0.2")
    assert "calibration" in refused("explain m.vf songs.csv")


def test_refusals(run, refused, model, set_model):
    run("fit songs.csv --method cisf -o cisf.vf")
    for command, message in {
        f"predict {model} songs.csv --confidence 0.9": "needs --max-error",
        f"predict {model} songs.csv --by-class": "needs --set-error",
        f"predict {model} songs.csv --set-error 0": "between 0 and 1",
        f"predict {set_model} moods.csv --max-error 0.1": "use --set-error",
        f"explain {model} songs.csv --label pop": "'folk', 'jazz', 'rock'",
        f"calibrate {model} songs.csv -o new.vf": "fitted on these rows",
        f"calibrate {model} moods.csv -o new.vf": "no labels",
        f"calibrate {model} songs.csv -o {model}": "already uses",
        "evaluate songs.csv --set-error 0.1": "needs a saved model",
        "fit moods.csv --method trusted --search -o new.vf": "no --search",
        "predict cisf.vf songs.csv --set-error 0.1": "CISF",
        "predict cisf.vf songs.csv --check-views": "CISF",
        "explain cisf.vf songs.csv": "CISF",
        "calibrate cisf.vf songs.csv -o new.vf": "CISF",
    }.items():
        assert message in refused(command)


def test_names_that_a_spreadsheet_would_run(run, songs):
    songs.replace("folk", "=1+1").to_csv("songs.csv", index=False)
    run("fit songs.csv --view @x=a,b,c --view +y=d,e --set max_epochs=12 -o m.vf")
    predicted = run("predict m.vf songs.csv --set-error 0.1 --check-views")
    explained = run("explain m.vf songs.csv --label =1+1")
    assert set(explained.table.label) == {"'=1+1"}
    assert predicted.table.set.str.startswith("'=1+1").any()
    for table in (predicted.table, explained.table):
        cells = [*table.columns, *table.select_dtypes(exclude="number").to_numpy(str).ravel()]
        assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]


def test_a_version_1_file(run, refused):
    file = Path(__file__).parents[1] / "model_files/v1/command_line.vf"
    saved = json.loads(file.with_suffix(".json").read_text())
    X = pd.DataFrame(saved["X"], columns=FEATURES)
    X.assign(label=saved["predict"]).to_csv("new.csv", index=False)
    assert "held-out rows" in refused("predict", file, "new.csv", "--set-error=0.5")
    assert "calibration" in refused("explain", file, "new.csv")
    run("calibrate", file, "new.csv", "--labels=label", "-o", "checked.vf")
    model = viewfuse.load(file).calibrate(X, saved["predict"])
    table = run("predict checked.vf new.csv --set-error 0.5").table
    assert table.label.tolist() == saved["predict"]
    assert "typicality" not in table
    assert table.set.tolist() == joined(model.classes_, model.predict_set(X, error=0.5))


def test_calibrate_takes_one_row_per_group(run, model, fresh):
    fresh[0].assign(album=np.arange(150) // 5).to_csv("fresh.csv", index=False)
    run(f"calibrate {model} fresh.csv --groups album -o checked.vf")
    assert run("info checked.vf --json").json["held_out_rows"] == 30


def test_calibrate_refuses_what_python_does(run, refused, model, songs, fresh, short):
    songs.sample(100, random_state=0).to_csv("again.csv", index=False)
    fresh[0].replace("rock", "punk").to_csv("unseen.csv", index=False)
    fresh[0].to_csv("fresh.csv", index=False)
    songs.assign(album=np.arange(150) // 5).to_csv("albums.csv", index=False)
    run(f"fit albums.csv --groups album -o grouped.vf {short}")
    assert "fitted on" in refused(f"calibrate {model} again.csv -o new.vf")
    assert "'punk'" in refused(f"calibrate {model} unseen.csv -o new.vf")
    assert "groups" in refused("calibrate grouped.vf fresh.csv -o new.vf")
