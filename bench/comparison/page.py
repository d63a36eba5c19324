"""The comparison's tables, in Markdown."""

from typing import NamedTuple

import pandas as pd
from scipy.stats import gmean

from bench.comparison.measure import OURS
from bench.comparison.sets import FAMILIES, SETS
from bench.experiments.common import markdown_table

START = "<!-- python -m bench.comparison writes {} from here -->"
END = "<!-- to here -->"


class Score(NamedTuple):
    title: str
    digits: int
    scale: int = 1
    best: str = "min"

    def cells(self, by_model):
        """Values that print alike are all the best."""
        texts = by_model.map(lambda value: f"{self.scale * value:.{self.digits}f}")
        best = texts[by_model == by_model.agg(self.best)].iloc[0]
        return {model: f"**{text}**" if text == best else text for model, text in texts.items()}


SCORES = {
    "accuracy": Score("Accuracy, %", 1, 100, "max"),
    "log_loss": Score("Log loss", 3),
    "calibration_error": Score("ECE, %", 1, 100),
}
SECONDS = Score("Seconds per fit", 2)
HEADINGS = {"clean": "Clean rows", "missing": "One view missing", "swapped": "One view swapped"}


def score_tables(scores):
    """`scores` has a column for each model, and the index (set, condition, score)."""
    has_rivals, parts = OURS in scores and len(scores.columns) > 1, []
    if has_rivals:
        parts += ["### viewfuse against the best rival on each set", against_best(scores)]
    for condition, heading in HEADINGS.items():
        shown = SCORES if condition == "clean" else ("accuracy", "log_loss")
        parts.append(f"### {heading}")
        parts += [by_set(pick(scores, condition, name), SCORES[name]) for name in shown]
    if OURS in scores:
        shares = {HEADINGS[c]: pick(scores, c, "coverage")[OURS] for c in HEADINGS}
        cells = pd.DataFrame(shares).rename(SETS).map(lambda share: f"{100 * share:.1f}")
        table = markdown_table(cells.to_dict("index"), "Coverage, %")
        parts += ["### Coverage of viewfuse's 90% sets", table]
    return "\n\n".join(parts)


def time_table(seconds):
    """`seconds` has a row for each set, and a column for each model."""
    means = {f"*Geometric mean of the {t}*": part.apply(gmean) for t, part in families(seconds)}
    rows = {}
    for title, row in (dict(seconds.rename(SETS).iterrows()) | means).items():
        rivals = row.index.drop(OURS) if OURS in row else ()
        ratios = {f"{OURS} / {rival}": f"{row[OURS] / row[rival]:.2f}" for rival in rivals}
        rows[title] = SECONDS.cells(row) | ratios
    return markdown_table(rows, SECONDS.title)


def against_best(scores):
    """The best rival is taken for each set and each score, which favours the rivals."""
    rows = {}
    for condition, heading in HEADINGS.items():
        accuracy, loss = (pick(scores, condition, name) for name in ("accuracy", "log_loss"))
        lead = 100 * (accuracy[OURS] - accuracy.drop(columns=OURS).max(axis=1))
        ratio = loss[OURS] / loss.drop(columns=OURS).min(axis=1)
        for title, part in families(pd.DataFrame({"lead": lead, "ratio": ratio})):
            rows[f"{heading}, {len(part)} {title}"] = {
                "Mean lead in accuracy, points": f"{part['lead'].mean():+.1f}",
                "Log-loss ratio, geometric mean": f"{gmean(part['ratio']):.3f}",
                "Worst ratio": f"{part['ratio'].max():.2f} ({SETS[part['ratio'].idxmax()]})",
                "Sets with the lowest log loss": str((part["ratio"] < 1).sum()),
            }
    return markdown_table(rows)


def by_set(values, score):
    rows = {SETS[name]: score.cells(row) for name, row in values.iterrows()}
    for title, part in families(values):
        rows[f"*Mean of the {title}*"] = score.cells(part.mean())
    return markdown_table(rows, score.title)


def pick(scores, condition, score):
    return scores.xs((condition, score), level=["condition", "score"])


def families(table):
    """The rows of each family of sets that the table has any of."""
    parts = {title: table[table.index.isin(list(sets))] for title, sets in FAMILIES.items()}
    return [(title, part) for title, part in parts.items() if len(part)]


def write(path, part, text):
    """Replace what the page has between the two marks of `part`."""
    start = START.format(part)
    before, rest = path.read_text("utf-8").split(start)
    path.write_text(f"{before}{start}\n\n{text}\n\n{END}{rest.split(END, 1)[1]}", "utf-8")
