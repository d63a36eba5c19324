"""The commands on files as the owners of a study keep them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

import viewfuse

QUICK = "--set hidden_layer_sizes=8 --set max_epochs=12 --set batch_size=16"


@pytest.fixture
def study(run, songs):
    """rna.csv and protein.csv, and clinic.csv with the labels and each row's family."""
    table = songs.set_index("id")
    table[["a", "b", "c"]].to_csv("rna.csv")
    table[["d", "e"]][::-1].to_csv("protein.csv")
    clinic = table[["genre"]].assign(family=np.arange(150) // 6, code=np.arange(150) % 3)
    clinic.to_csv("clinic.csv")
    return table, clinic


@pytest.fixture
def visits(run):
    """visits.csv: 40 subjects with 6 alike rows each, and a label that is noise."""
    rng = np.random.default_rng(0)
    subject = np.arange(240) // 6
    X = rng.normal(size=(40, 12))[subject] + rng.normal(size=(240, 12)) / 20
    table = pd.DataFrame(X.round(3)).add_prefix("x")
    table.assign(subject=subject, label=rng.permutation(40)[subject] % 2).to_csv(
        "visits.csv", index=False
    )
    return subject


def test_groups_remove_the_leak(run, visits):
    command = "evaluate visits.csv --method cisf --set kernel=rbf --json"
    assert "Name the subjects with --groups" in run(command, fails=True).err
    pd.read_csv("visits.csv").drop(columns="subject").to_csv("hidden.csv", index=False)
    leaky = run(command.replace("visits", "hidden"))
    assert leaky.json["scores"]["accuracy"] > 0.95
    fair = run(command, "--groups", "subject", "--save-splits", "splits.csv")
    assert (fair.json["groups"], fair.json["views"][0]["features"]) == (40, 12)
    assert fair.json["scores"]["accuracy"] < 0.7
    parts = pd.read_csv("splits.csv").drop(columns="row").groupby(visits).nunique()
    assert (parts == 1).all(axis=None)


def test_groups_reach_every_fit(run, visits, monkeypatch):
    seen, fit = [], viewfuse.TrustedClassifier.fit

    def spy(self, X, y, *more, groups=None, **options):
        seen.append(pd.Series(np.asarray(groups)).value_counts())
        return fit(self, X, y, *more, groups=groups, **options)

    monkeypatch.setattr(viewfuse.TrustedClassifier, "fit", spy)
    run(f"fit visits.csv --groups subject -o m.vf {QUICK}")
    run(f"evaluate visits.csv --groups subject --runs 1 {QUICK}")
    assert (len(seen[0]), len(seen[-1])) == (40, 32)
    assert all((sizes == 6).all() for sizes in seen)


def test_splits_that_cut_a_group_are_refused(run, refused, visits):
    pd.DataFrame({"row": range(240), "run": ["train", "test"] * 120}).to_csv(
        "splits.csv", index=False
    )
    message = refused("evaluate visits.csv --method cisf --splits splits.csv --groups subject")
    assert "more than one part" in message


def test_a_row_without_a_group_is_refused(refused, study):
    study[1].astype({"family": object}).replace({"family": {3: ""}}).to_csv("clinic.csv")
    command = "fit rna.csv --labels clinic.csv:genre --groups family -o m.vf"
    assert "6 rows have no group" in refused(command)


def test_rows_without_a_label_or_a_view_are_counted(run, study):
    table, clinic = study
    table[["a", "b", "c"]][:140].to_csv("rna.csv")
    clinic[6:].to_csv("clinic.csv")
    files = "rna.csv --labels clinic.csv:genre --id id --json"
    fitted = run(f"fit {files} -o m.vf --method cisf")
    protocol = run(f"evaluate {files} --method cisf --runs 1 --save-splits splits.csv")
    for report in (fitted.json, protocol.json, run(f"evaluate m.vf {files}").json):
        assert (report["rows"], report["rows_without_label"], report["rows_without_views"]) == (
            134,
            6,
            10,
        )
    assert pd.read_csv("splits.csv").run_0.isna().sum() == 16
    again = run(f"evaluate {files} --method cisf --splits splits.csv")
    assert again.json["scores"] == protocol.json["scores"]
    assert run(f"info {files}").json["labels"]["sizes"] == [48] * 3


def test_a_model_never_reads_the_label_file_of_its_fit(run, refused, study):
    run("fit rna.csv protein.csv --labels clinic.csv:genre --id id -o m.vf --method cisf")
    assert "Found no labels" in refused("evaluate m.vf rna.csv protein.csv")
    Path("clinic.csv").rename("new.csv")
    assert len(run("predict m.vf rna.csv protein.csv").table) == 150
    assert run("evaluate m.vf protein.csv rna.csv new.csv --json").json["scores"]["accuracy"] > 0.7


def test_the_label_file_is_never_overwritten(refused, study):
    assert "already uses" in refused("fit rna.csv --labels clinic.csv:genre -o clinic.csv")


def test_a_cohort_that_lacks_a_view(run, study):
    run(f"fit rna.csv protein.csv --labels clinic.csv:genre --id id -o m.vf {QUICK}")
    result = run("predict m.vf rna.csv")
    assert "'protein', so they count as missing" in result.err
    expected = viewfuse.load("m.vf").predict({"rna": study[0][["a", "b", "c"]]})
    assert result.table.label.tolist() == expected.tolist()
    lines = run("evaluate m.vf rna.csv --labels clinic.csv:genre").out.splitlines()
    assert ["protein", "-"] in map(str.split, lines)


@pytest.mark.parametrize("flag", ["--transpose", "--transpose rna.txt"])
def test_features_in_rows_and_another_separator(flag, run, study):
    study[0].iloc[:, :5].rename("s{}".format).T.to_csv("rna.txt", sep="~")
    report = run(f"info rna.txt --sep ~ {flag} --json").json
    assert (report["rows"], report["features"]) == (150, [*"abcde"])


def test_na_as_a_class_is_remembered(run, songs):
    songs.replace("rock", "NA").to_csv("songs.csv", index=False)
    assert "--keep-na" in run("info songs.csv").err
    run("fit songs.csv --keep-na -o m.vf --method cisf")
    assert run("evaluate m.vf songs.csv --json").json["rows"] == 150


def test_one_answer_per_row(run, songs, model):
    rows = songs[list("abcde")][:4].copy()
    rows.iloc[1] = np.nan
    rows.to_csv("new.csv", index=False)
    answers, whole = run(f"predict {model} new.csv").table, run(f"predict {model} songs.csv").table
    assert (answers.row.tolist(), answers.uncertainty[1]) == ([0, 1, 2, 3], 1)
    np.testing.assert_allclose(answers.confidence[[0, 2, 3]], whole.confidence[[0, 2, 3]], 1e-5)


def test_predict_writes_parquet(run, songs):
    pytest.importorskip("pyarrow")
    songs.replace("rock", "=1+1").to_csv("songs.csv", index=False)
    run("fit songs.csv -o m.vf --method cisf")
    run("predict m.vf songs.csv -o answers.parquet")
    expected = run("predict m.vf songs.csv --json").json["predictions"]
    assert pd.read_parquet("answers.parquet").to_dict("records") == expected


def test_a_sheet_of_a_workbook(run, refused, songs):
    pytest.importorskip("openpyxl")
    songs.to_excel("book.xlsx", sheet_name="songs", index=False)
    assert run("info book.xlsx:songs --json").json["rows"] == 150
    assert "already uses" in refused("fit book.xlsx:songs -o book.xlsx")


def test_label_sets_in_a_cell_and_back(run, moods):
    names = np.array(["calm", "sad", "loud"])
    cells = [f"[{'+'.join(names[row == 1])}]" for row in moods[names].to_numpy()]
    moods.drop(columns=names).assign(mood=cells).to_csv("cells.csv", index=False)
    run("fit cells.csv --labels mood --label-separator + -o m.vf")
    positives = moods[names].to_numpy().sum()
    assert run("evaluate m.vf cells.csv --json").json["labels"]["positives"] == positives
    run("predict m.vf cells.csv -o answers.csv")
    report = run("evaluate m.vf cells.csv --labels answers.csv:labels --json").json
    assert (report["rows"], report["scores"]["hamming_loss"]) == (150, 0)


def test_a_plot_cannot_replace_the_model(refused, songs):
    Path("plots").mkdir()
    command = "fit songs.csv --method cisf -o plots/convergence.png --plots plots"
    assert "plots/convergence.png" in refused(command)


def test_a_missing_sparse_view_is_never_written_out(run, songs, monkeypatch):
    sparse_view = sparse.random_array((100, 40), density=0.2, rng=0).tocsc()
    savemat("words.mat", {"X": sparse_view, "id": songs.id[:100].to_numpy(object)})
    monkeypatch.delattr("viewfuse._data.views.Views.with_nan_rows")
    report = run(f"fit songs.csv words.mat --id id -o m.vf --json {QUICK}").json
    assert report["views"][1]["missing_rows"] == 50
    assert len(run("predict m.vf songs.csv words.mat").table) == 150


def test_predict_on_a_csv_imports_nothing_heavy(model):
    script = (
        "import sys; from viewfuse.cli import main;"
        f"assert not main(['predict', '{model}', 'songs.csv', '-o', 'a.csv']); print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    # pandas itself imports pyarrow where it is installed, but not its Parquet reader.
    assert not loaded & {"torch", "h5py", "anndata", "openpyxl", "pyarrow.parquet", "matplotlib"}
    assert "clevercsv" not in loaded


@pytest.mark.parametrize("output", [[], ["-o", "a.csv"]])
def test_a_closed_standard_output(output, run, model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        result = run(f"predict {model} songs.csv", *output, fails=not output)
        sys.stdout.close()
    assert Path("a.csv").exists() if output else "Standard output is closed" in result.err


def test_real_studies(run, data_root):
    for file in (data_root / "cases" / "real").rglob("*.*"):
        Path(file.name).symlink_to(file)
    infants = "genera.tsv mtb.tsv --id Sample --json"
    report = run(f"fit {infants} --labels metadata.tsv:diet --groups Subject -o m.vf").json
    assert (report["rows"], report["groups"]) == (277, 80)
    assert 0.4 < report["held_out"]["accuracy"] < 0.75  # above 0.9 if infants lie across folds
    assert len(run(f"explain m.vf {infants}").json["explanations"]) == 277

    run("fit 1_tr.csv.gz 2_tr.csv.gz 3_tr.csv.gz labels_tr.csv.gz -o m.vf")
    for views in ("321", "13"):
        files = " ".join(f"{name}_te.csv.gz" for name in [*views, "labels"])
        report = run(f"evaluate m.vf {files} --json").json
        assert [view["name"] for view in report["views"]] == [f"{v}_tr" for v in sorted(views)]
        assert (report["rows"], report["scores"]["accuracy"] > 0.7) == (106, True)

    report = run("fit coronary.csv --labels Cath -o m.vf --json").json
    assert (report["views"][0]["features"], report["held_out"]["accuracy"] > 0.8) == (55, True)

    run("fit extrasensory.csv.gz --method trusted -o m.vf --set max_epochs=2")
    scores = run("predict m.vf extrasensory.csv.gz").table.filter(regex="^score_")
    assert (scores.shape, ((scores >= 0) & (scores <= 1)).all(axis=None)) == ((2287, 51), True)
