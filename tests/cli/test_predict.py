import csv
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io

import viewfuse

FEATURES = list("abcde")


def test_the_columns_are_the_model_s_opinion(run, model, songs):
    table = run(f"predict {model} songs.csv").table
    loaded, X = viewfuse.load(model), songs[FEATURES].to_numpy()
    opinion = loaded.predict_opinion(X)
    assert ",".join(table) == (
        "row,id,label,confidence,uncertainty,conflict,typicality,score_folk,score_jazz,score_rock"
    )
    assert table["id"].tolist() == songs["id"].tolist()
    assert table["label"].tolist() == loaded.predict(X).tolist()
    expected = np.c_[
        opinion.probability.max(1),
        opinion.uncertainty,
        opinion.conflict,
        loaded.typicality(X),
        opinion.probability,
    ]
    np.testing.assert_allclose(table.iloc[:, 3:], expected, rtol=1e-4, atol=1e-7)


def test_a_file_and_json_hold_what_standard_output_does(run, model):
    printed = run(f"predict {model} songs.csv")
    assert run(f"predict {model} songs.csv -o out.csv --json").json["output"] == "out.csv"
    assert Path("out.csv").read_text() == printed.out
    records = run(f"predict {model} songs.csv --json").json["predictions"]
    pd.testing.assert_frame_equal(pd.DataFrame(records), printed.table)


def test_label_sets_come_as_names_indicators_and_scores(run, moods):
    run("fit moods.csv -o m")
    table = run("predict m moods.csv").table
    expected, names = (
        viewfuse.load("m").predict(moods[FEATURES].to_numpy()),
        ["calm", "sad", "loud"],
    )
    np.testing.assert_array_equal(table[[f"label_{name}" for name in names]], expected)
    assert table["labels"].tolist() == ["|".join(np.compress(row, names)) for row in expected]


def test_two_classes_get_a_score_each_from_cisf(run, songs):
    songs[songs["genre"] != "rock"].to_csv("two.csv", index=False)
    run("fit two.csv -o m --method cisf")
    table, loaded, X = (
        run("predict m songs.csv").table,
        viewfuse.load("m"),
        songs[FEATURES].to_numpy(),
    )
    assert table["label"].tolist() == loaded.predict(X).tolist()
    np.testing.assert_allclose(table["score_jazz"], loaded.decision_function(X))


def test_columns_are_matched_by_name(run, refused, model, songs):
    songs[["e", "id", "c", "a", "d", "b"]].rename(columns=str.upper).to_csv("new.csv", index=False)
    assert run(f"predict {model} new.csv").out == run(f"predict {model} songs.csv").out
    songs.drop(columns="c").to_csv("lacking.csv", index=False)
    assert "'c'" in refused(f"predict {model} lacking.csv -o out.csv")


def test_an_absent_id_is_a_missing_view_and_is_reported(run, songs, short):
    songs[["id", "a", "b", "c", "genre"]].to_csv("sound.csv", index=False)
    songs[["id", "d", "e"]][:1:-1].to_csv("words.csv", index=False)
    run(f"fit sound.csv words.csv --id id -o m {short}")
    result = run("predict m sound.csv words.csv")
    assert "'words' has 0 blank cells, and is missing from 2 rows" in result.err
    X = songs[FEATURES].to_numpy(copy=True)
    X[:2, 3:] = np.nan
    expected = viewfuse.load("m").predict_proba(X)
    np.testing.assert_allclose(result.table.filter(like="score_"), expected, rtol=1e-4)


def test_the_flags_of_fit_line_up_columns_without_names(run, songs):
    X, y = songs[list("abcd")].to_numpy(), np.arange(150) % 3
    np.savetxt("bare.csv", np.c_[X, y], delimiter=",", fmt="%g")
    np.savetxt("new.csv", X, delimiter=",", fmt="%g")
    scipy.io.savemat("keys.mat", {"p": X[:, :2], "q": X[:, 2:], "y": y})
    run("fit bare.csv -o bare --method cisf --view 2:4 --view 0:2 --labels -1")
    run("fit keys.mat -o keys --method cisf --view second=q --view first=p")
    swapped = X[:, [2, 3, 0, 1]]
    expected = viewfuse.CISFClassifier((2, 2)).fit(swapped, y).decision_function(swapped)
    for files in ("bare bare.csv", "bare new.csv", "keys keys.mat"):
        np.testing.assert_allclose(run(f"predict {files}").table.filter(like="score_"), expected)


@pytest.mark.parametrize("header", [True, False])
def test_positions_from_the_end_are_not_reused_on_a_narrower_file(header, run, refused, songs):
    songs[[*FEATURES, "genre"]].to_csv("old.csv", index=False, header=header)
    songs[FEATURES].to_csv("new.csv", index=False, header=False)
    run("fit old.csv -o m --method cisf --view -3:-1")
    assert "--view of fit" in refused("predict m new.csv")
    expected = viewfuse.load("m").predict(songs[["d", "e"]].to_numpy()).tolist()
    assert run("predict m new.csv --view -2:").table["label"].tolist() == expected


def test_new_rows_may_lack_the_id_of_fit(run, songs):
    songs.rename(columns={"id": "song"}).to_csv("named.csv", index=False)
    songs[FEATURES].to_csv("new.csv", index=False)
    run("fit named.csv --id song -o m --method cisf")
    with_ids, without = run("predict m named.csv").table, run("predict m new.csv").table
    assert with_ids.pop("id").tolist() == songs["id"].tolist()
    pd.testing.assert_frame_equal(with_ids, without)


def test_rows_keep_their_numbers(run, presplit):
    run("fit split.npz -o m --method cisf")
    assert len(run("predict m split.npz").table) == 150
    assert run("predict m split.npz --rows test").table["row"].tolist() == list(range(100, 150))


def test_max_error_is_a_bound_unless_an_estimate_is_asked_for(run, model, songs):
    loaded, command = viewfuse.load(model), f"predict {model} songs.csv --max-error 0.08"
    bound, estimate = (run(command, *flag).table["accepted"] for flag in ([], ["--estimate"]))
    assert bound.tolist() == loaded.accept(songs[FEATURES], max_error=0.08).tolist()
    assert 0 < bound.sum() < estimate.sum()
    assert "a bound" in run(command, "--json").json["max_error_is"]


def test_a_set_is_unambiguous(run, songs, short):
    names = {"folk": "a", "jazz": "b\\", "rock": "a|b"}
    songs.replace(names).to_csv("bars.csv", index=False)
    run(f"fit bars.csv -o m {short}")
    command = "predict m bars.csv --set-error 0.02"
    lists = [tuple(line["set"]) for line in run(command, "--json").json["predictions"]]
    cells = dict(zip(lists, run(command).table["set"], strict=True))
    assert (cells["a|b",], cells["a", "b\\"]) == (r"a\|b", r"a|b\\")


def test_a_refit_in_python_drops_the_held_out_answers(refused, model, songs):
    viewfuse.save(
        viewfuse.load(model).set_params(calibration=None).fit(songs[FEATURES], songs["genre"]),
        model,
    )
    assert "this model file has none" in refused(f"predict {model} songs.csv --max-error 0.1")


@pytest.mark.parametrize("named", [True, False])
def test_a_model_from_python(named, run, songs):
    X = songs[FEATURES] if named else songs[FEATURES].to_numpy()
    model = viewfuse.CISFClassifier((3, 2)).fit(X, songs["genre"])
    viewfuse.save(model, "m")
    songs[FEATURES[:: -1 if named else 1]].to_csv("new.csv", index=False)
    assert run("predict m new.csv").table["label"].tolist() == model.predict(X).tolist()
    assert run("evaluate m songs.csv --json").json["scores"]["accuracy"] == model.score(
        X, songs["genre"]
    )


def test_text_stays_text_in_a_spreadsheet(run, songs):
    classes = {"folk": "=1+1", "jazz": '@a,"b"\nc', "rock": "-1"}
    songs["genre"] = songs["genre"].map(classes)
    songs.loc[:4, "id"] = ["+SUM(A1)", "-2+3", "-7", "'=x", "a;=b"]
    songs.to_csv("odd.csv", index=False)
    run("fit odd.csv -o m --method cisf --id id")
    run("predict m odd.csv -o out.csv")
    with open("out.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[3:] == ["score_-1", "score_=1+1", 'score_@a,"b"\nc']
    assert [row[1] for row in rows[:5]] == ["'+SUM(A1)", "'-2+3", "-7", "''=x", "a;=b"]
    assert {row[2] for row in rows} == {"'=1+1", '\'@a,"b"\nc', "-1"}
    records = run("predict m odd.csv --json").json["predictions"]
    assert {record["label"] for record in records} == set(classes.values())


def test_text_stays_text_in_a_terminal(run, songs, monkeypatch):
    songs["genre"] = songs["genre"].replace({"folk": "\x1b[2Jfolk", "jazz": "ja\u202ezz\x07"})
    songs.to_csv("\x1b[31m.csv", index=False)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for command in ("fit \x1b[31m.csv -o m --method cisf", "info m", "predict m \x1b[31m.csv"):
        shown = run(command).out
        assert r"\x1b[2Jfolk" in shown
        assert shown.replace("\n", "").isprintable()
    assert r"\x1b[0m: No such file" in run("info \x1b[0m", fails=True).err
