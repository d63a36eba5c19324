"""Print how well TrustedClassifier notices corrupted views, for docs/comparisons.md.

FOLDER holds each set as NAME.npz, with the arrays view0, view1, ... and y.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from bench.comparison.sets import BENCHMARKS, DataSet
from viewfuse import TrustedClassifier
from viewfuse.datasets import add_conflict
from viewfuse.evaluation import fit_on_split

N_RUNS = 3


def aurocs(model, views, y, training_views, seed):
    """Corrupt every row, each in views of its own choosing."""
    rng, clean = np.random.default_rng(seed), model.predict_opinion(views)
    is_noisy = rng.random((len(y), len(views))).argsort(axis=1) < len(views) // 2
    noise = [
        is_noisy[:, [i]] * known.std(axis=0) * rng.standard_normal(views[i].shape)
        for i, known in enumerate(training_views)
    ]

    def noisy(intensity):
        return [view + intensity * unit for view, unit in zip(views, noise, strict=True)]

    def auroc(score, corrupted):
        scores = np.concatenate([score(clean), score(model.predict_opinion(corrupted))])
        return roc_auc_score(np.repeat([0, 1], len(y)), scores)

    swapped = add_conflict(views, y, random_state=seed)[0]
    return {
        "AUROC of view u, noise 1": auroc(lambda o: o.view_uncertainty.mean(1), noisy(1)),
        "AUROC of fused u, noise 2": auroc(lambda o: o.uncertainty, noisy(2)),
        "AUROC of fused u, noise 10": auroc(lambda o: o.uncertainty, noisy(10)),
        "AUROC of conflict, swapped": auroc(lambda o: o.conflict, swapped),
    }


FAULTS = {
    "clean": lambda view, known: view,
    "zero": lambda view, known: 0 * view,
    "training mean": lambda view, known: 0 * view + known.mean(axis=0),
    "drift of 2 deviations": lambda view, known: view + 2 * known.std(axis=0),
}


def flagged_shares(model, views, y, training_views, seed):
    """Give each view in turn each fault, and count how often `check_views` does not call it ok."""

    def flagged(fault, i):
        faulty = [*views[:i], fault(views[i], training_views[i]), *views[i + 1 :]]
        return model.check_views(faulty).iloc[:, i] != "ok"

    return {
        f"flagged, {name}": np.mean([flagged(fault, i) for i in range(len(views))])
        for name, fault in FAULTS.items()
    }


def make_model(name, seed):
    if name in ("default", "uncalibrated"):
        return TrustedClassifier(calibration="cv" if name == "default" else None, random_state=seed)
    return TrustedClassifier.from_preset(name, random_state=seed)


def figures(data, options):
    rows, judge = [], flagged_shares if options.check_views else aurocs
    for seed, split in enumerate(data.splits(options.validation)[:N_RUNS]):
        model = make_model(options.model, seed)
        model = fit_on_split(model, data.views, data.y, split, groups=data.groups)
        known, views = ([view[part] for view in data.views] for part in (split.train, split.test))
        rows.append(judge(model, views, data.y[split.test], known, seed))
    return pd.DataFrame(rows).mean()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(BENCHMARKS), help="stems of .npz files")
    models = ("default", "uncalibrated", "tmdl-oa", "tmc", "ecml")
    parser.add_argument("--model", choices=models, default="default")
    parser.add_argument("--check-views", action="store_true", help="judge check_views instead")
    parser.add_argument("--validation", action="store_true", help="leave the test rows unseen")
    options = parser.parse_args(arguments)
    table = pd.DataFrame(
        {s: figures(DataSet.read(options.folder / f"{s}.npz"), options) for s in options.sets}
    )
    print(table.assign(mean=table.mean(axis=1)).to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
