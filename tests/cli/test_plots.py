from pathlib import Path

import pytest
from matplotlib import image, pyplot

TRUSTED = {
    "error_by_epoch",
    "pairwise_conflict",
    "reliability",
    "risk_coverage",
    "uncertainty_density",
}
CISF = {"convergence", "label_correlation", "view_weights"}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("fit songs.csv -o m {short}", TRUSTED),
        ("fit songs.csv -o m {short} --holdout 0", {"error_by_epoch"}),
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
