"""What both papers' experiments share: arguments, the data and the written report."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

import viewfuse


def argument_parser(description, *, runs):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("files", nargs="+", type=Path, help="one data set, as datasets.load reads")
    parser.add_argument("--output", type=Path, required=True, help="folder for report.md and plots")
    parser.add_argument("--runs", type=int, default=runs, help="random splits")
    parser.add_argument("--brief", action="store_true", help="leave out the costly experiments")
    return parser


def read_data(parser, options, *, multilabel):
    data = viewfuse.datasets.load(*options.files)
    if data.y is None or (data.y.ndim == 2) != multilabel:
        parser.error(
            f"This experiment needs {'several labels' if multilabel else 'one class'} per row."
        )
    return data


def logistic_grid(step, inverse_penalties):
    """scikit-learn 1.10 replaces the parameter C by alpha = 1 / C."""
    if "alpha" in LogisticRegression().get_params():
        return {f"{step}__alpha": 1 / inverse_penalties}
    return {f"{step}__C": inverse_penalties}


def markdown_table(rows, corner=""):
    """`rows` maps a row's name to its cells, by column."""
    columns = list(next(iter(rows.values())))
    lines = [[corner, *columns], ["---"] * (len(columns) + 1)]
    lines += [[name, *cells.values()] for name, cells in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def mean_and_deviation(row, digits, scale=1):
    """Of a row of `compare`'s table. A single run has no deviation."""
    return " ± ".join(f"{scale * value:.{digits}f}" for value in row[["mean", "std"]].dropna())


class Report:
    """report.md in the output folder, rewritten as each experiment ends."""

    def __init__(self, folder, title):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.parts = folder, [f"# {title}"]

    def table(self, title, rows):
        self._add(title, markdown_table(rows))

    def figure(self, title, name, draw, panels):
        """Call draw(axes, item) for each item of `panels`, side by side under its key."""
        figure = Figure(figsize=(5.5 * len(panels), 3.8), layout="constrained")
        row = figure.subplots(1, len(panels), squeeze=False)[0]
        for axes, (heading, item) in zip(row, panels.items(), strict=True):
            draw(axes, item)
            axes.set_title(heading)
        figure.savefig(self.folder / f"{name}.png", dpi=90)
        self._add(title, f"![{title}]({name}.png)")

    def _add(self, title, body):
        self.parts.append(f"## {title}\n\n{body}")
        print(self.parts[-1], end="\n\n", flush=True)
        (self.folder / "report.md").write_text("\n\n".join(self.parts) + "\n", "utf-8")
