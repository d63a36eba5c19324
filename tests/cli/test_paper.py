"""The reports that go into a paper: scores with intervals, a panel, views and a second cohort."""

import numpy as np
import pandas as pd
import pytest

import viewfuse
from viewfuse import evaluation

QUICK = "--set hidden_layer_sizes=8 --set max_epochs=12 --set batch_size=16"
VIEWS = "--view clinic=age,sex --view genes=gene* --labels status"
GENES = [f"gene{j}" for j in range(12)]


def cohort(seed, n_rows=120):
    """Two visits of each person. Only gene0 and gene1 tell much."""
    rng, person = np.random.default_rng(seed), np.arange(n_rows) // 2
    is_ill = rng.permutation(n_rows // 2)[person] % 2
    table = pd.DataFrame(rng.normal(size=(n_rows, 12)).round(3), columns=GENES)
    table[["gene0", "gene1"]] += np.outer(is_ill, [2, -2])
    return table.assign(
        id=[f"{seed}-{i}" for i in range(n_rows)],
        person=person + 1000 * seed,
        age=(50 + 10 * rng.normal(size=n_rows) + 5 * is_ill).round(),
        sex=rng.choice(["f", "m"], n_rows),
        status=np.array(["well", "ill"])[is_ill],
    )


@pytest.fixture
def tables(run):
    first, second = cohort(1), cohort(2, 300)
    first.to_csv("first.csv", index=False)
    second.to_csv("second.csv", index=False)
    return first, second


def as_frame(lines):
    table = pd.DataFrame(lines)
    return table.set_index(table.columns[0]).rename_axis(None)


def test_fit_reports_the_scores_of_the_probabilities_that_it_writes(run, tables):
    command = f"fit first.csv {VIEWS} --groups person -o m.vf {QUICK}"
    report = run(command, "--held-out=held.csv", "--positive=ill", "--json").json
    held = pd.read_csv("held.csv")
    assert list(held) == ["row", "id", "group", "truth", "score_ill", "score_well"]
    assert held[["id", "truth"]].to_numpy().tolist() == tables[0][["id", "status"]].values.tolist()
    expected = evaluation.score_table(held.truth, held.score_ill, groups=held.group, positive="ill")
    pd.testing.assert_frame_equal(as_frame(report["score_table"]), expected, atol=1e-4)
    assert report["positive_class"] == "ill"
    assert expected["value"]["accuracy"] == pytest.approx(report["held_out"]["accuracy"])
    assert "positive class: well" in run(command).out


def test_a_class_too_small_for_an_interval_does_not_cost_the_model(run, tables):
    tables[0].loc[0, "status"] = "unsure"
    tables[0].to_csv("first.csv", index=False)
    result = run(f"fit first.csv {VIEWS} -o m.vf {QUICK} --json")
    assert "at least 2 subjects with the class 'unsure'" in result.err
    assert "score_table" not in result.json
    assert len(viewfuse.load("m.vf").classes_) == 3


def test_a_panel_needs_only_its_columns(run, tables):
    panel = as_frame(run(f"fit first.csv {VIEWS} -o m.vf --panel 2 {QUICK} --json").json["panel"])
    assert (sorted(panel.index), list(panel)) == (GENES[:2], ["view", "frequency", "direction"])
    flipped = run(f"fit first.csv {VIEWS} -o m.vf --panel 2 --positive ill {QUICK} --json").json
    assert panel["direction"].to_dict() == {"gene0": -1, "gene1": 1}
    assert as_frame(flipped["panel"])["direction"].to_dict() == {"gene0": 1, "gene1": -1}
    tables[1][["id", "gene1", "gene0"]].to_csv("short.csv", index=False)
    assert run("predict m.vf short.csv").out == run("predict m.vf second.csv").out


def test_evaluate_reports_the_worth_that_python_does(run, tables):
    flags = f"{VIEWS} --groups person --method cisf --runs 1 --json"
    first, model = tables[0], viewfuse.CISFClassifier(random_state=0)
    X = {"clinic": first[["age", "sex"]], "genes": first[GENES]}
    for flag, baseline in [("--baseline=clinic", "clinic"), ("--view-worth", None)]:
        found = as_frame(run(f"evaluate first.csv {flags}", flag).json["view_worth"])
        expected = evaluation.view_worth(
            model, X, first.status, groups=first.person, baseline=baseline
        )
        pd.testing.assert_frame_equal(found, expected.rename_axis(None), atol=1e-6)
        assert found.loc["genes", "low"] > 0


def test_more_runs_are_no_more_subjects(run, songs, short):
    songs[:60].to_csv("few.csv", index=False)
    table = as_frame(run(f"evaluate few.csv {short} --runs 15 --json").json["score_table"])
    value, low, high = table.loc["accuracy"]
    assert high - low > 3 * np.sqrt(value * (1 - value) / 60)


def test_a_second_cohort_is_scored_and_compared_with_the_first(run, tables):
    run(f"fit first.csv {VIEWS} -o m.vf")
    model, second = viewfuse.load("m.vf"), tables[1]
    report = run("evaluate m.vf second.csv --groups person --json").json
    expected = evaluation.score_table(
        second.status, model.predict_proba(second), groups=second.person
    )
    pd.testing.assert_frame_equal(as_frame(report["score_table"]), expected, atol=1e-4)
    assert as_frame(report["view_states"])["ok"].min() > 0.9
    assert report["low_typicality"]["share"] < 0.15

    second[GENES] *= 100
    second.loc[:59, GENES] = np.nan
    second.to_csv("other.csv", index=False)
    report = run("evaluate m.vf other.csv --json").json
    states = as_frame(report["view_states"])
    assert states.loc["genes", ["missing", "far"]].tolist() == pytest.approx([0.2, 0.8])
    assert states.sum(axis=1).tolist() == pytest.approx([1, 1])
    assert report["low_typicality"]["share"] > 0.7


@pytest.mark.parametrize("choice", ["unknown", "zero"])
def test_absent_columns_are_counted(choice, run, refused, tables):
    run(f"fit first.csv {VIEWS} -o m.vf {QUICK}")
    short = tables[1].drop(columns=["gene1", "gene5"])
    short.to_csv("short.csv", index=False)
    assert "--absent-columns 'unknown'" in refused("evaluate m.vf short.csv")
    report = run(f"evaluate m.vf short.csv --absent-columns {choice} --json").json
    assert report["absent_columns"] == [
        {"view": "genes", "count": 2, "of": 12, "names": ["gene1", "gene5"]}
    ]
    result = run(f"predict m.vf short.csv --absent-columns {choice}")
    expected = viewfuse.load("m.vf").set_params(absent_columns=choice).predict_proba(short)
    np.testing.assert_allclose(result.table.filter(like="score_"), expected, atol=1e-5)
    assert "lacks 2 of its 12 columns" in result.err
    run(f"calibrate m.vf short.csv --absent-columns {choice} -o checked.vf")
    assert "lacks 2" in refused("predict checked.vf short.csv")


def test_copies_are_counted_and_never_divided(run):
    rng = np.random.default_rng(0)
    once = pd.DataFrame(rng.normal(size=(100, 12)), columns=GENES).assign(label=np.arange(100) % 2)
    pd.concat([once, once]).to_csv("twice.csv", index=False)
    flags = "--method cisf --set kernel=rbf --json"
    protocol = run(f"evaluate twice.csv {flags} --save-splits splits.csv").json
    fitted = run(f"fit twice.csv -o m.vf {flags}").json
    assert protocol["copies"] == fitted["copies"] == 100
    assert max(protocol["scores"]["accuracy"], fitted["held_out"]["accuracy"]) < 0.7
    parts = pd.read_csv("splits.csv").drop(columns="row").to_numpy()
    assert (parts[:100] == parts[100:]).all()


def test_repeated_ids_need_groups(run, tables):
    tables[0].assign(id=tables[0].pop("person")).to_csv("visits.csv", index=False)
    for command in ("fit -o m.vf", "evaluate --runs 1"):
        assert "--groups" in run(f"{command} visits.csv {VIEWS} --method cisf", fails=True).err
        assert (
            run(f"{command} visits.csv {VIEWS} --method cisf --groups id --json").json["groups"]
            == 60
        )
