"""How well the default TrustedClassifier notices faulty views and classes that it never saw.

    python -m bench.trust_figures FOLDER --page docs/comparison-results.md

FOLDER holds each set as NAME.npz. Every figure is on test rows, pooled over the set's splits.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from bench.comparison import page
from bench.comparison.measure import training_rows
from bench.comparison.sets import BENCHMARKS, SETS, DataSet
from bench.experiments.common import markdown_table
from viewfuse import TrustedClassifier
from viewfuse.datasets import drop_views

FAULTS = {
    "Noise": lambda view, spread, rng: view + spread * rng.standard_normal(view.shape),
    "Times 10": lambda view, spread, rng: 10 * view,
    "Times 1,000": lambda view, spread, rng: 1000 * view,
    "Zero": lambda view, spread, rng: np.zeros_like(view),
}
FEWEST_COLUMNS, MOST_ROWS, N_DRAWS = 3, 500, 3


def judged_rows(data, split, seed):
    """For each figure, one boolean per test row or faulty view."""
    model = TrustedClassifier(data.view_sizes, random_state=seed).fit(**training_rows(data, split))
    views, rng = [view[split.test] for view in data.views], np.random.default_rng(seed)

    def is_flagged(views):
        return model.check_views(views).isin(["far", "stuck"]).to_numpy()

    found = {"Clean rows flagged": list(is_flagged(views).any(axis=1))}
    found |= {name: [] for name in FAULTS}
    for i, view in enumerate(views):
        spread = np.nanstd(data.views[i][split.train], axis=0)
        rows = rng.permutation(np.flatnonzero(~np.isnan(view).all(axis=1)))[:MOST_ROWS]
        for name, fault in FAULTS.items() if (spread > 0).sum() >= FEWEST_COLUMNS else ():
            faulty = [own[rows] for own in views]
            faulty[i] = fault(faulty[i], spread, rng)
            found[name] += list(is_flagged(faulty)[:, i])
    return found | {
        "Low typicality": model.typicality(views) <= 0.05,
        "The same, a view missing": model.typicality(drop_views(views, random_state=seed)[0])
        <= 0.05,
    }


def shares(data, validation):
    runs = [judged_rows(data, split, seed) for seed, split in enumerate(data.splits(validation))]
    return {name: 100 * np.concatenate([run[name] for run in runs]).mean() for name in runs[0]}


def unseen_classes(data, validation):
    """Each draw leaves a fifth of the classes out of training, and tests on all of them."""
    found, n_classes = [], data.y.max() + 1
    for seed, split in enumerate(data.splits(validation)[:N_DRAWS]):
        is_new = np.isin(
            data.y, np.random.default_rng(seed).permutation(n_classes)[: -(-n_classes // 5)]
        )
        known = split._replace(train=split.train[~is_new[split.train]])
        model = TrustedClassifier(data.view_sizes, random_state=seed).fit(
            **training_rows(data, known)
        )
        X = data.X[split.test]
        opinion = model.predict_opinion(X)
        scores = {
            "`typicality`": -model.typicality(X),
            "Top probability": -opinion.probability.max(axis=1),
            "`uncertainty`": opinion.uncertainty,
        }
        found.append({name: roc_auc_score(is_new[split.test], own) for name, own in scores.items()})
    return pd.DataFrame(found).mean()


def table(by_set, title, digits):
    frame = pd.DataFrame(by_set).T.rename(SETS)
    frame.loc["*Mean*"] = frame.mean()
    return markdown_table(frame.map(lambda value: f"{value:.{digits}f}").to_dict("index"), title)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--validation", action="store_true", help="leave the test rows unseen")
    parser.add_argument("--page", type=Path, help="a Markdown file, between whose marks they go")
    options = parser.parse_args(arguments)
    sets = {name: DataSet.read(options.folder / f"{name}.npz") for name in options.sets}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of weak fits
        tables = [table({n: shares(data, options.validation) for n, data in sets.items()}, "%", 1)]
        if aurocs := {
            n: unseen_classes(sets[n], options.validation) for n in sets if n in BENCHMARKS
        }:
            tables.append(table(aurocs, "AUROC for unseen classes", 3))
    print(text := "\n\n".join(tables))
    if options.page:
        page.write(options.page, "the trust figures", text)


if __name__ == "__main__":
    main()
