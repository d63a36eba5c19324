"""What all commands share, with info and demo."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import viewfuse

VIEWFUSE = [sys.executable, "-m", "viewfuse"]
FLAGS = {
    "reading": "--view --view-sizes --labels --no-labels --id --groups --transpose "
    "--label-separator --sep --keep-na --header --no-header --encoding --na",
    "kinds": "--categorical --text",
    "estimator": "--method --preset --search --set --seed --panel",
    "trust": "--max-error --confidence --estimate --set-error --by-class",
}
RELEASED = {
    "demo": "--seed --device",
    "info": "{reading} {kinds}",
    "fit": "{reading} {kinds} {estimator} --device -o --output --rows --holdout --plots "
    "--held-out --positive",
    "predict": "{reading} --device -o --output --rows {trust} --check-views --absent-columns",
    "explain": "{reading} -o --output --rows --label --plots --absent-columns",
    "calibrate": "{reading} -o --output --rows --absent-columns",
    "evaluate": "{reading} {estimator} --device -o --output --rows {trust} --plots --runs "
    "--splits --save-splits {kinds} --absent-columns --positive --baseline --view-worth",
}


@pytest.mark.parametrize("command", RELEASED)
def test_the_flags_are_the_released_ones_and_are_documented(command, run):
    released = {"-h", "--help", "--json", *RELEASED[command].format(**FLAGS).split()}
    assert (
        set(re.findall(r"(?m)(?:^  |, )(--?[a-z][a-z-]*)", run(command, "--help").out)) == released
    )
    page = (Path(__file__).parents[2] / "docs/command-line.md").read_text("utf-8")
    assert [flag for flag in released - {"-h"} if not re.search(rf"`{flag}\b", page)] == []


def test_help_loads_no_library():
    command = [sys.executable, "-X", "importtime", "-m", "viewfuse", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "evaluate" in result.stdout
    assert "viewfuse.cli" in result.stderr
    assert not re.search("numpy|pandas|sklearn|torch|tqdm", result.stderr)


def test_cisf_runs_without_torch_and_matplotlib(moods, tmp_path):
    script = (
        "import sys; from viewfuse.cli import main; sys.modules['matplotlib'] = None;"
        "commands = ['fit moods.csv -o m', 'predict m moods.csv', 'evaluate moods.csv',"
        "'fit moods.csv -o other --plots plots'];"
        "print([main(command.split()) for command in commands], 'torch' in sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout.endswith("[0, 0, 0, 1] False\n")
    assert "'plot' extra" in result.stderr
    assert not (tmp_path / "other").exists()


@pytest.mark.skipif(os.name != "posix", reason="POSIX pipes")
def test_a_closed_pipe_is_no_error_message(run, moods):
    run("fit moods.csv -o m")
    reading, writing = os.pipe()
    os.close(reading)
    command = [*VIEWFUSE, "predict", "m", "moods.csv"]
    result = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, b"")


def test_an_interrupt_leaves_the_old_model(run, moods, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    Path("m").write_text("old")
    monkeypatch.setattr(viewfuse.CISFClassifier, "fit", interrupt)
    assert run("fit moods.csv -o m", fails=True).status == 130
    assert Path("m").read_text() == "old"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fti songs.csv", "invalid choice"),
        ("fit songs.csv", "required: -o"),
        ("fit absent.csv -o out", "absent.csv: No such file"),
        ("fit . -o out", "Is a directory"),
        ("fit m -o out", "m is a model file"),
        ("fit songs.csv -o ./songs.csv", "already uses"),
        ("fit songs.csv -o absent/out", "no folder absent"),
        ("fit songs.csv -o .", "is a folder"),
        ("fit songs.csv -o out --plots songs.csv/plots", "not a folder"),
        ("fit songs.csv -o out --plots out", "already uses"),
        ("fit songs.csv -o out --no-labels --view a,b --id id", "Found no labels"),
        ("fit songs.csv -o out --labels gnere", "Nothing matches 'gnere'"),
        ("fit songs.csv -o out --view-sizes 2,2", "with --view and --labels."),
        ("fit songs.csv -o out --view-sizes 2,x", "whole number"),
        ("fit songs.csv -o out --view v=a --view v=b", "a name of its own"),
        ("fit songs.csv -o out --rows test", "comes split"),
        ("fit songs.csv -o out --seed -1", "from 0"),
        ("fit songs.csv -o out --device gpu", "expected auto, cpu"),
        ("fit songs.csv -o out --device cuda:99", "torch finds"),
        ("fit songs.csv -o out --preset tcm", "'tmc'"),
        ("fit songs.csv -o out --set max_epoch=3", "Did you mean max_epochs?"),
        ("fit songs.csv -o out --set max_epochs=many", "'max_epochs' parameter"),
        ("fit songs.csv -o out --set max_epochs", "NAME=VALUE"),
        ("fit songs.csv -o out --set random_state=1", "Use --seed"),
        ("fit moods.csv -o out --method trusted --preset tmc", "no --preset"),
        ("fit moods.csv -o out --device cuda", "CPU only"),
        ("fit moods.csv -o out --set eta=-1", "eta must be"),
        ("fit moods.csv -o out --search --set param_grid=3", "grid"),
        ("fit songs.csv -o out --holdout 0.2", "drop --holdout"),
        ("fit songs.csv -o out --panel 0", "whole number from 1"),
        ("fit songs.csv -o out --panel 1.5", "whole number from 1"),
        ("fit moods.csv -o out --panel 3", "has no panel"),
        ("fit moods.csv -o out --held-out a.csv", "CISF does not give"),
        ("fit songs.csv -o out --held-out songs.csv", "already uses"),
        ("fit songs.csv -o out --preset tmc --holdout 0 --held-out a.csv", "--holdout above 0"),
        ("fit songs.csv -o out --positive jazz", "exactly two classes"),
        ("evaluate songs.csv --view x=a --view y=b --baseline z", "not one of the views 'x', 'y'"),
        ("evaluate songs.csv --view-worth", "at least 2 views"),
        ("evaluate m moods.csv --baseline moods", "--baseline is for fitting"),
        ("evaluate songs.csv --absent-columns zero", "needs a saved model"),
        ("predict m moods.csv --max-error 0.1 --confidence 0.9 --estimate", "not allowed with"),
        ("predict moods.csv m", "not a viewfuse model file"),
        ("predict m moods.csv -o m", "already uses"),
        ("predict m moods.csv --max-error 5", "from 0 to 1"),
        ("predict m moods.csv --max-error 0.1", "CISF does not give"),
        ("predict m moods.csv --view-sizes 3,2", "drop --view-sizes"),
        ("evaluate m", "Name the data files"),
        ("evaluate m songs.csv", "Found no labels"),
        ("evaluate m songs.csv --labels genre", "the model has 'calm'"),
        ("evaluate m moods.csv --runs 3", "--runs is for fitting"),
        ("evaluate moods.csv --max-error 0.1", "needs a saved model"),
        ("evaluate moods.csv -o out --save-splits out", "already uses"),
    ],
)
def test_a_mistake_gets_one_line(command, message, run, refused, songs, moods):
    run("fit moods.csv -o m --holdout 0")
    assert message in refused(command)


def test_info_shows_how_a_file_is_read(run, songs):
    songs.loc[0, "a"] = songs.loc[1, "d"] = songs.loc[1, "e"] = None
    songs.insert(1, "title", [f"song {i}" for i in range(150)])
    songs.to_csv("gaps.csv", index=False)
    result = run("info gaps.csv --view-sizes 3,2")
    assert re.fullmatch(r"viewfuse: warning: .*'title'.*\n", result.err)
    assert result.out.splitlines() == [
        "rows: 150",
        "views:",
        "  name   features  sparse  blank cells  missing rows",
        "  view0         3      no            1             0",
        "  view1         2      no            0             1",
        "labels:",
        "  kind: classes",
        "  source: genre",
        "  count: 3",
        "  names: folk, jazz, rock",
        "  sizes: 50, 50, 50",
        "unused: title",
        "features: a, b, c, d, e",
        "first ids: 0000, 0001, 0002",
    ]


def test_info_shows_what_a_model_holds(run, model):
    report = run(f"info {model} --json").json
    assert report["estimator"] == "TrustedClassifier"
    assert "max_epochs=12" in report["options"]
    assert (report["features"], report["held_out_rows"]) == (list("abcde"), 150)


def test_the_demo(run):
    report = run("demo --json").json
    *views, fused = [line["accuracy"] for line in report["trusted"]["accuracy"]]
    assert fused > 0.95 > max(views)
    clean, missing, swapped, *noisy = report["trusted"]["trust"]
    for worse in (missing, *noisy):
        assert worse["median_uncertainty"] > 2 * clean["median_uncertainty"]
    assert swapped["median_conflict"] > clean["median_conflict"]
    bins = report["trusted"]["calibration"]["bins"]
    assert sum(line["test_rows"] for line in bins) == report["test_rows"]
    gaps = [line["test_rows"] * abs(line["mean_probability"] - line["accuracy"]) for line in bins]
    assert sum(gaps) < 0.03 * report["test_rows"]
    loose, _, strict = sets = report["trusted"]["sets"]["errors"]
    assert all(abs(line["error_on_test_rows"] - line["error_asked_for"]) < 0.02 for line in sets)
    assert loose["digits_per_set"] < strict["digits_per_set"] < 2
    states = {line.pop("test_rows"): line for line in report["trusted"]["state_of_the_top_view"]}
    usual = {
        "clean": "ok",
        "top missing": "missing",
        "noise in top": "far",
        "top reads zero": "stuck",
    }
    assert all(states[rows][state] > 0.8 * report["test_rows"] for rows, state in usual.items())
    assert report["trusted"]["backend"] == "cpp"
    assert all(line["average_precision"] > 0.9 for line in report["cisf"]["scores"])


@pytest.mark.parametrize(
    ("files", "metric", "floor"),
    [
        ("handwritten_6views.mat", "accuracy", 0.95),
        ("emotions.arff", "average_precision", 0.75),
        ("mfeat-mor.csv mfeat-zer.csv", "accuracy", 0.75),
    ],
)
def test_real_files(files, metric, floor, run, data_root):
    paths = [data_root / "files" / name for name in files.split()]
    flags = ["--set", "max_epochs=5"] * (metric == "accuracy")
    expected = json.loads((data_root / "files/expected.json").read_text())[paths[0].name]
    assert run("fit -o m --json", *paths, *flags).json["held_out"][metric] > floor
    assert len(run("predict m", *paths).table) == expected["rows"]
    assert run("evaluate m", *paths, "--json").json["scores"][metric] > floor
    assert run("evaluate --runs 1 --json", *paths, *flags).json["scores"][metric] > floor
