"""The manual's experiment commands run from a file to a report."""

import re
from contextlib import chdir

import numpy as np
import pytest

from bench.experiments import cisf, trusted
from tests.manual import shell_commands
from tests.synthetic import make_multiclass, make_multilabel


def report_of(experiment, make, folder, *flags):
    views, y = make(150, (6, 4), 3)
    ((_, _, _, *arguments),) = shell_commands(f"python -m {experiment.__name__}")
    np.savez(folder / arguments[0], view0=views[0], view1=views[1], y=y)
    with chdir(folder):
        experiment.main([*arguments, "--runs", "2", *flags])
    folder /= arguments[-1]
    report = (folder / "report.md").read_text("utf-8")
    images = re.findall(r"\((\w+\.png)\)", report)
    assert len(images) >= 2
    assert all((folder / image).exists() for image in images)
    assert "nan" not in report
    return report


@pytest.mark.filterwarnings("ignore::UserWarning")  # three epochs leave the presets untrained
def test_trusted(tmp_path):
    report = report_of(trusted, make_multiclass, tmp_path, "--epochs", "3", "--search")
    assert float(re.search(r"\| logistic regression \| (\S+)", report)[1]) > 50
    assert "| fusion=dempster |" in report


def test_conflictive_rows_follow_the_code_of_ecml():
    y = np.arange(3000) % 3
    views = [np.repeat(10.0 * y[:, None], 50, axis=1) for _ in range(3)]  # the range is 20
    result, hit = trusted.Conflictive(views, y)(views, y, random_state=0)
    deviation = np.column_stack([view.std(axis=1) for view in result])
    is_noisy = deviation > 0
    is_swapped = np.column_stack([view[:, 0] == 10 * ((y + 1) % 3) for view in result])
    assert np.bincount(is_swapped.sum(axis=1)).tolist() == [1800, 1200]
    assert deviation[is_noisy].mean() == pytest.approx(10, rel=0.05)
    assert is_noisy.sum(axis=1).max() == 2
    # 300 rows have noise in one view on average, less the views that are then swapped.
    assert is_noisy.sum() == pytest.approx(300 * (1 - 0.4 / 3), rel=0.15)
    assert not (is_noisy | is_swapped)[~hit].any()


def test_cisf(tmp_path):
    report = report_of(cisf, make_multilabel, tmp_path)
    assert float(re.search(r"\| CISF, defaults .* (\S+) ± \S+ \|", report)[1]) > 0.7
    assert "| nC: no common part |" in report
