"""How often the intervals of `score_table` and `view_worth` hold, in simulation.

python -m bench.study_figures [--trials N] [--model logistic|trusted]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from viewfuse import TrustedClassifier
from viewfuse.evaluation import score_table, view_worth

MODELS = {"logistic": LogisticRegression(), "trusted": TrustedClassifier(random_state=0)}
# Subjects, rows of each, the classes' shares, and the distance between the classes.
COHORTS = [
    (40, 1, (0.5, 0.5), 1.0),
    (40, 1, (0.5, 0.5), 2.5),
    (150, 1, (0.9, 0.1), 1.5),
    (1000, 1, (0.7, 0.3), 1.0),
    (40, 6, (0.5, 0.5), 1.0),
    (60, 1, (0.5, 0.3, 0.2), 1.5),
    (60, 4, (0.5, 0.3, 0.2), 1.5),
]
# Subjects, rows of each, and the signal of the baseline view.
STUDIES = [(100, 1, 0.5), (100, 1, 0.0), (50, 4, 0.5)]


def noise(rng, groups, width):
    """A subject's rows share most of it."""
    shared = rng.normal(size=(groups.max() + 1, width))[groups]
    return 0.8 * shared + 0.6 * rng.normal(size=shared.shape)


def cohort(rng, n_subjects, rows_each, shares, distance):
    """The number of rows varies among the subjects, around `rows_each`."""
    while np.bincount(classes := rng.choice(len(shares), n_subjects, p=shares)).min() < 2:
        pass
    groups = np.repeat(np.arange(n_subjects), rng.integers(1, 2 * rows_each, n_subjects))
    x = distance * np.eye(len(shares))[classes[groups]] + noise(rng, groups, len(shares))
    return classes[groups], special.softmax(distance * x + np.log(shares), axis=1), groups


def coverage_of_scores(rng, setting, n_trials):
    truth = score_table(*cohort(rng, 300_000, 1, *setting[2:])[:2])["value"]
    cohorts = (cohort(rng, *setting) for _ in range(n_trials))
    tables = (score_table(y, probability, groups=groups) for y, probability, groups in cohorts)
    return pd.DataFrame((t["low"] <= truth) & (truth <= t["high"]) for t in tables).mean()


def study(rng, n_subjects, rows_each, signal):
    groups = np.repeat(np.arange(n_subjects), rows_each)
    y = (rng.permutation(n_subjects) % 2)[groups]
    X = {
        name: strength * y[:, None] + noise(rng, groups, width)
        for name, strength, width in [("base", signal, 3), ("useful", 0.5, 5), ("noise", 0, 20)]
    }
    return X | {"copy": X["base"]}, y, groups


def gain_on_new_rows(model, training, new):
    """The true gain of the useful view, for models that are fitted on these training rows."""
    aurocs = []
    for names in (["base"], ["base", "useful"]):
        is_ours = isinstance(model, TrustedClassifier)
        X, X_new = (
            (list if is_ours else np.hstack)([d[0][n] for n in names]) for d in (training, new)
        )
        fitted = clone(model).fit(X, training[1], **({"groups": training[2]} if is_ours else {}))
        aurocs.append(roc_auc_score(new[1], fitted.predict_proba(X_new)[:, 1]))
    return aurocs[1] - aurocs[0]


def rates_of_gains(rng, model, setting, n_trials):
    new, trials = study(rng, 5000, 1, setting[2]), []
    for _ in range(n_trials):
        X, y, groups = training = study(rng, *setting)
        table = view_worth(model, X, y, groups=groups, baseline="base")
        low, high = table.loc["useful", ["low", "high"]]
        found = (table["low"].drop("base") > 0).add_suffix(" above 0").to_dict()
        trials.append(found | {"covered": low <= gain_on_new_rows(model, training, new) <= high})
    return pd.DataFrame(trials).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--model", choices=MODELS, default="logistic")
    args, rng = parser.parse_args(), np.random.default_rng(0)
    warnings.filterwarnings("ignore", category=UserWarning)  # that a view of noise teaches nothing
    scores = {str(s): coverage_of_scores(rng, s, args.trials) for s in COHORTS}
    print(pd.DataFrame(scores).T.to_string(float_format="%.3f"), flush=True)
    gains = {str(s): rates_of_gains(rng, MODELS[args.model], s, args.trials) for s in STUDIES}
    print(pd.DataFrame(gains).T.to_string(float_format="%.3f"))


if __name__ == "__main__":
    main()
