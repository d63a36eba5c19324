"""The tables of docs/comparisons.md."""

from typing import NamedTuple

import pandas as pd

from bench.comparison.sets import BENCHMARKS, FIELD_SETS, SETS
from bench.experiments.common import markdown_table, mean_and_deviation
from viewfuse.evaluation import friedman_test
from viewfuse.evaluation._scores import LOWER_IS_BETTER

START = "<!-- python -m bench.comparison writes from here -->"
END = "<!-- to here -->"


class Score(NamedTuple):
    title: str
    digits: int
    scale: int = 1

    def text(self, value):
        return f"{self.scale * value:.{self.digits}f}"


SCORES = {
    "accuracy": Score("Accuracy, %", 1, 100),
    "log_loss": Score("Log loss", 3),
    "calibration_error": Score("ECE, %", 1, 100),
    "fit_time": Score("Fit time, s", 2),
}
CONDITIONS = {"clean": "Clean rows", "missing": "One view missing", "swapped": "One view swapped"}


def render(tables):
    """`tables` holds the table of each set, by its name."""
    shown = [(c, s) for c in CONDITIONS for s in SCORES if c == "clean" or s != "fit_time"]
    parts = []
    if len(tables) > 1:
        parts += [f"### Mean ranks over the {len(tables)} sets", ranks(tables, shown)]
    for condition, heading in CONDITIONS.items():
        parts.append(f"### {heading}")
        parts += [by_set(tables, condition, score) for c, score in shown if c == condition]
    return "\n\n".join([*parts, "### Coverage of viewfuse's 90% sets", coverage(tables)])


def ranks(tables, shown):
    result, rows = friedman_test(tables), {}
    for condition, score in shown:
        part = result.loc[condition, score]
        best = part["mean_rank"].min()
        cells = {
            name: bold(f"{rank:.1f}", rank == best) for name, rank in part["mean_rank"].items()
        }
        title = f"{CONDITIONS[condition]}: {SCORES[score].title.split(',')[0]}"
        rows[title] = cells | {"Friedman's p": f"{part['p_value'].iloc[0]:.1g}"}
    return markdown_table(rows)


def by_set(tables, condition, name):
    score, rows = SCORES[name], {}
    parts = {key: table.loc[condition, name] for key, table in tables.items()}
    for key, part in parts.items():
        rows[SETS[key]] = {
            model: bold(mean_and_deviation(row, score.digits, score.scale), is_best)
            + " †" * bool(row["p_value"] < 0.05 and name != "fit_time")
            for (model, row), is_best in zip(part.iterrows(), best(part["mean"], name), strict=True)
        }
    for title, sets in {"field sets": FIELD_SETS, "benchmarks": BENCHMARKS}.items():
        if set(sets) <= set(parts):
            means = pd.DataFrame([parts[key]["mean"] for key in sets]).mean()
            cells = map(bold, map(score.text, means), best(means, name))
            rows[f"*Mean of the {title}*"] = dict(zip(means.index, cells, strict=True))
    return markdown_table(rows, score.title)


def coverage(tables):
    rows = {
        SETS[key]: {
            title: f"{100 * table.loc[condition, 'set_coverage', 'viewfuse']['mean']:.1f}"
            for condition, title in CONDITIONS.items()
        }
        for key, table in tables.items()
    }
    return markdown_table(rows, "Coverage, %")


def best(means, score):
    """Means that print alike are all the best."""
    text = SCORES[score].text
    return means.map(text) == text(means.min() if score in LOWER_IS_BETTER else means.max())


def bold(text, is_bold):
    return f"**{text}**" if is_bold else text


def write(path, text):
    before, rest = path.read_text("utf-8").split(START)
    path.write_text(f"{before}{START}\n\n{text}\n\n{END}{rest.split(END)[1]}", "utf-8")
