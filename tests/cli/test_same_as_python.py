"""A model answers alike wherever it was fitted, and wherever it is asked."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import viewfuse

VIEWS = {"sound": ["a", "b", "c", "key"], "shop": ["d", "e", "shelf"]}
FLAGS = "--view sound=a,b,c,key --view shop=d,e,shelf,review --categorical shelf --text review"
CHANGES = {
    "reordered": (lambda t: t.iloc[:, ::-1], None),
    "blank": (lambda t: t.assign(a=np.nan, key=None, review=None), None),
    "unseen": (lambda t: t.assign(key="Minor", shelf=9), "which fit did not see"),
    "absent": (lambda t: t.drop(columns=VIEWS["shop"]), "'shop', so they count as missing"),
}


def scores(model, X):
    return (getattr(model, "predict_proba", None) or model.decision_function)(X)


@pytest.fixture
def table(songs, tmp_path):
    rng = np.random.default_rng(1)
    table = songs.assign(
        key=rng.choice(["major", "minor"], 150),
        shelf=rng.choice([1, 2, 3], 150),
        review=rng.choice(["loud, and long", "a quiet song", "too long"], 150),
    )
    table.loc[:4, "b"] = np.nan
    table.to_csv(tmp_path / "songs.csv", index=False)
    return table


@pytest.mark.parametrize("method", ["cisf", "trusted"])
def test_reordered_blank_unseen_and_absent_input(method, run, table):
    kind, settings = viewfuse.CISFClassifier, {}
    if method == "trusted":
        kind, settings = viewfuse.TrustedClassifier, {"max_epochs": 12, "batch_size": 32}
    options = [f"--set={name}={value}" for name, value in settings.items()]
    run(f"fit songs.csv -o shell --labels genre --holdout 0 --method {method} {FLAGS}", *options)
    own = kind(views=VIEWS, categorical="shelf", text="review", random_state=0, **settings)
    viewfuse.save(own.fit(table, table["genre"]), "python")

    for change, warning in CHANGES.values():
        change(table).to_csv("new.csv", index=False)
        new = pd.read_csv("new.csv")
        with pytest.warns(UserWarning, match=warning) if warning else nullcontext():
            expected = scores(own, new)
            assert_allclose(scores(viewfuse.load("shell"), new), expected, atol=1e-5)
        for model in ("shell", "python"):
            result = run(f"predict {model} new.csv")
            assert_allclose(result.table.filter(like="score_"), expected, atol=1e-5)
            assert (warning or "") in result.err
    assert "flatter" in run("evaluate shell songs.csv").err


def test_named_columns_of_words_join_the_file_s_one_view(run, table):
    flags = "--labels genre --method cisf --categorical key --text review"
    run(f"fit songs.csv -o m {flags} --plots plots")
    model = viewfuse.load("m")
    assert (model.view_names_, model.view_sizes_) == (["songs", "review"], (7, 1))
    assert run(f"evaluate songs.csv {flags} --runs 1 --json").json["scores"]["accuracy"] > 0.7


@pytest.mark.parametrize("row", ["{},{},{}", "{{0 {},1 {},2 {}}}"], ids=["dense", "sparse"])
def test_a_third_value_of_a_two_valued_nominal_is_blank(row, run, songs):
    answers = np.where(songs["b"] > 1, "yes", "no")
    Path("a.arff").write_text(
        "@relation a\n@attribute a numeric\n@attribute sung {no,yes}\n"
        "@attribute genre {folk,jazz,rock}\n@data\n"
        + "\n".join(map(row.format, songs["a"], answers, songs["genre"]))
    )
    run("fit a.arff -o m --method cisf")
    Path("new.csv").write_text("a,sung\n1,Yes\n1,unknown\n1,\n1,no\n")
    result = run("predict m new.csv")
    assert "'sung' holds 'unknown'" in result.err
    found = result.table["score_jazz"]
    assert found[0] != found[1] == found[2] != found[3]
    data = viewfuse.datasets.load("a.arff")
    own = viewfuse.CISFClassifier().fit(data.frames, data.y)
    assert own.decision_function(pd.DataFrame({"sung": ["no"], "a": 1}))[0, 1] == pytest.approx(
        found[3]
    )


def test_a_model_that_picks_columns_by_position_is_not_given_others(refused, songs):
    X = songs[list("abcde")].to_numpy()
    model = viewfuse.CISFClassifier(views={"p": [3, 4], "q": [0, 1, 2]}).fit(X, songs["genre"])
    viewfuse.save(model, "m")
    assert "must name them" in refused("predict m songs.csv")
