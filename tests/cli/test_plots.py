from pathlib import Path

import pytest
from matplotlib import image, pyplot

from viewfuse import plot

TRUSTED = {
    "error_by_epoch",
    "observed_risk",
    "pairwise_conflict",
    "reliability",
    "risk_coverage",
    "roc_curve",
    "uncertainty_density",
}
CISF = {"convergence", "label_correlation", "view_weights"}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("fit songs.csv -o m {short}", TRUSTED),
        ("fit songs.csv -o m {short} --panel 4", {*TRUSTED, "panel"}),
        ("fit songs.csv -o m {short} --preset tmc", TRUSTED),
        ("evaluate songs.csv {short} --runs 2 --baseline view1", {*TRUSTED, "view_worth"}),
        ("evaluate songs.vf songs.csv", TRUSTED),
        ("evaluate moods.csv --view $^$=a,b --view c --set kernel=rbf --runs 1", CISF),
        ("fit songs.csv -o m --method cisf", CISF),
    ],
)
def test_plots_are_written(command, expected, run, model, moods, short):
    report = run(command.format(short=short), "--plots", "new/plots", "--json").json
    files = set(Path("new/plots").iterdir())
    assert set(map(Path, report["plots"])) == files
    assert {file.stem for file in files} == expected
    assert all(image.imread(file).std() > 0.01 for file in files)
    assert not pyplot.get_fignums()


def test_plots_change_no_result(run, model, short):
    run(f"fit songs.csv -o m {short} --plots plots")
    assert Path("m").read_bytes() == Path(model).read_bytes()


def test_fit_draws_every_row_that_it_scores(run, songs, short, monkeypatch):
    drawn, reliability = [], plot.reliability
    monkeypatch.setattr(plot, "reliability", lambda *a: drawn.extend(a[0]) or reliability(*a))
    scores = run(f"fit songs.csv -o m {short} --plots plots --json").json["held_out"]
    assert len(drawn) == scores["rows"] == 150
    assert sum(drawn) / 150 == pytest.approx(scores["accuracy"])
