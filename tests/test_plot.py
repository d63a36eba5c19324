import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.text import Text

from viewfuse import metrics, plot

NAMES = ["$x_1$", "_a", "a$b", r"$\broken{$"]
rng = np.random.default_rng(0)
SQUARE = rng.random((4, 4))

SHARES = pd.DataFrame(SQUARE / SQUARE.sum(axis=1, keepdims=True), columns=NAMES)
PANEL = pd.DataFrame({"view": NAMES, "frequency": SQUARE[0], "direction": NAMES}, NAMES)
WORTH = pd.DataFrame(np.sort(SQUARE), NAMES, ["low", "gain", "high", "alone"])

WITH_NAMES = {
    "observed": lambda **k: plot.observed_risk(NAMES, SHARES, **k),
    "panel": lambda **k: plot.panel(PANEL, **k),
    "worth": lambda **k: plot.view_worth(WORTH, **k),
    "error": lambda **k: plot.error_by_epoch(SQUARE[0], SQUARE, view_names=NAMES, **k),
    "density": lambda **k: plot.uncertainty_density([0.1], dict.fromkeys(NAMES, SQUARE[0]), **k),
    "conflict": lambda **k: plot.pairwise_conflict(SQUARE, view_names=NAMES, **k),
    "weights": lambda **k: plot.view_weights(SQUARE[0], view_names=NAMES, **k),
    "correlation": lambda **k: plot.label_correlation(SQUARE, label_names=NAMES, **k),
}
SMALLEST = {
    "roc": lambda **k: plot.roc_curve([0, 1], [0.5, 0.5], **k),
    "observed": lambda **k: plot.observed_risk([0, 1], [0.5, 0.5], **k),
    "panel": lambda **k: plot.panel(PANEL[:1], **k),
    "worth": lambda **k: plot.view_worth(WORTH[:1], **k),
    "error": lambda **k: plot.error_by_epoch([0.0], **k),
    "density": lambda **k: plot.uncertainty_density([0.0], **k),
    "reliability": lambda **k: plot.reliability([True], [1.0], **k),
    "risk": lambda **k: plot.risk_coverage([True], [1.0], **k),
    "conflict": lambda **k: plot.pairwise_conflict([[0.0]], **k),
    "convergence": lambda **k: plot.convergence([1.0], **k),
    "weights": lambda **k: plot.view_weights([1.0], **k),
    "correlation": lambda **k: plot.label_correlation([[1.0]], **k),
}


@pytest.fixture(autouse=True)
def offscreen():
    pyplot.switch_backend("agg")
    pyplot.close("all")
    yield
    pyplot.close("all")


@pytest.mark.parametrize("kind", SMALLEST)
def test_draws_on_the_given_axes(kind):
    figure, ax = pyplot.subplots()
    assert SMALLEST[kind](ax=ax) is ax
    figure.canvas.draw()
    assert ax.has_data()
    assert len(pyplot.get_fignums()) == 1


@pytest.mark.parametrize("kind", WITH_NAMES)
def test_names_appear_as_typed(kind):
    figure = WITH_NAMES[kind]().figure
    figure.canvas.draw()  # the last name fails here if it is parsed as mathematics
    literal = {text.get_text() for text in figure.findobj(Text) if not text.get_parse_math()}
    assert literal >= set(NAMES)


def test_control_characters_and_long_names_leave_a_readable_plot():
    ax = plot.view_weights([0.5, 0.5], view_names=["\x1b[2J\ud800", "phylum;" * 40 + "genus"])
    ax.figure.canvas.draw()  # it warns of a missing glyph, and of axes without room
    escaped, long = (label.get_text() for label in ax.get_yticklabels())
    assert (escaped, len(long), long[-5:]) == (r"\x1b[2J\ud800", 48, "genus")


def test_the_roc_curve_is_that_of_the_positive_class():
    y, risk = [NAMES[3], "well", NAMES[3], "well", "well"], [0.9, 0.8, 0.7, 0.1, np.nan]
    ax = plot.roc_curve(y, risk, positive=NAMES[3])
    ax.figure.canvas.draw()
    assert ax.lines[-1].get_xydata().tolist() == [[0, 0], [0, 0.5], [0.5, 0.5], [0.5, 1], [1, 1]]
    assert [text.get_text() for text in ax.get_legend().texts] == [f"{NAMES[3]} (AUROC 0.75)"]


def test_observed_risk_by_bins_of_equal_size():
    ax = plot.observed_risk([0, 0, 0, 1, 1, 1], [0.1, 0.2, 0.3, 0.5, 0.6, 1.0], n_bins=3)
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[0.15, 0], [0.4, 0.5], [0.8, 1]])


def test_the_panel_and_the_worth_show_their_tables():
    ax = plot.panel(PANEL, top=3)
    largest = PANEL["frequency"].nlargest(3)
    assert [bar.get_width() for bar in ax.patches] == largest.tolist()
    assert [label.get_text() for label in ax.get_yticklabels()] == largest.index.tolist()
    table = WORTH.copy()
    table.iloc[3, :3] = np.nan
    ax = plot.view_worth(table)
    ax.figure.canvas.draw()
    assert NAMES[3] in ax.get_xlabel()
    ends = [segment[:, 0] for segment in ax.collections[0].get_segments()[:3]]
    np.testing.assert_allclose(ends, table[["low", "high"]][:3])


def test_error_lines():
    fused, _, second = plot.error_by_epoch([0.5, 0.1], [[0.6, 0.7], [0.2, 0.3]]).lines
    assert fused.get_xydata().tolist() == [[1, 0.5], [2, 0.1]]
    assert second.get_ydata().tolist() == [0.7, 0.3]


@pytest.mark.parametrize(("clean", "scale"), [([0.2, 0.3], "linear"), ([0, 1e-5, 1e-3], "log")])
def test_density_counts_every_sample(clean, scale):
    ax = plot.uncertainty_density(clean, [0.5, 1.0])
    assert ax.get_xscale() == scale
    assert [shape.get_data().values.sum() for shape in ax.patches] == pytest.approx([1] * 4)


def test_reliability_shows_the_calibration_error():
    confidence = rng.integers(11, 21, 500) / 20
    correct = rng.random(500) < 0.8
    ax = plot.reliability(correct, confidence)
    gaps = np.abs(np.subtract(*ax.lines[-1].get_data()))
    error = metrics.expected_calibration_error(correct, confidence)
    assert gaps @ [bar.get_height() for bar in ax.patches] == pytest.approx(error)


def test_risk_accepts_ties_together():
    (line,) = plot.risk_coverage([1, 0, 1, 0], [0.9, 0.8, 0.8, 0.1]).lines
    np.testing.assert_allclose(line.get_xydata(), [[0.25, 0], [0.75, 1 / 3], [1, 0.5]])


def test_conflict_leaves_out_missing_views():
    conflict = [[[0, 0.4], [0.4, 0]], np.zeros((2, 2))]
    (image,) = plot.pairwise_conflict(conflict, mask=[[1, 1], [1, 0]]).images
    assert image.get_array().tolist() == [[None, 0.4], [0.4, None]]


@pytest.mark.parametrize("n_labels", [68, 260])
@pytest.mark.parametrize("own_axes", [True, False])
def test_many_labels_do_not_overlap(n_labels, own_axes):
    ax = plot.label_correlation(np.eye(n_labels), ax=pyplot.subplots()[1] if own_axes else None)
    ax.figure.canvas.draw()
    ticks = ax.get_yticklabels()
    assert [tick.get_text() for tick in ticks] == [f"label{i}" for i in ax.get_yticks()]
    assert not ticks[0].get_window_extent().overlaps(ticks[1].get_window_extent())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.view_weights([0.5, 0.5], view_names=["a"]), "1 names"),
        (lambda: plot.error_by_epoch([0.1, 0.2], [[0.1, 0.2]]), "epochs by views"),
        (lambda: plot.reliability([2, 1], [0.5, 0.5]), "True or False"),
        (lambda: plot.uncertainty_density([np.nan]), "between 0 and 1"),
        (lambda: plot.label_correlation(np.ones((2, 3))), "square"),
        (lambda: plot.roc_curve([1, 1], [0.5, 0.5]), "but y has 1"),
        (lambda: plot.observed_risk([0, 1], [0.5, 0.5], n_bins=0), "at least 1"),
        (lambda: plot.panel(None), "a model's panel_"),
        (lambda: plot.view_worth(PANEL), "evaluation.view_worth"),
        (lambda: plot.convergence([]), "not empty"),
    ],
)
def test_bad_input_opens_no_figure(call, message):
    with pytest.raises(ValueError, match=message):
        call()
    assert not pyplot.get_fignums()


def test_only_plot_needs_matplotlib():
    code = (
        "import sys; sys.modules['matplotlib'] = None; import viewfuse.metrics, viewfuse.datasets;"
        "print('torch' in sys.modules); import viewfuse.plot"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.strip() == "False"
    assert "'plot' extra" in result.stderr


def test_contributions_show_the_largest_by_name():
    shares = pd.DataFrame([[0.1, -2.0, 1.0], [0.1, 4.0, -1.0]], columns=["a", "$b^$", "_c"])
    for given, widths in [(shares, [3, 1]), (shares.iloc[0], [-2, 1])]:
        ax = plot.contributions(given, top=2)
        ax.figure.canvas.draw()
        assert [label.get_text() for label in ax.get_yticklabels()] == ["$b^$", "_c"]
        assert [bar.get_width() for bar in ax.patches] == widths
