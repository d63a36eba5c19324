"""One model's figures on one data set, and the table of several models' figures."""

from collections import defaultdict

import numpy as np
from threadpoolctl import threadpool_limits

from bench.comparison.rivals import Boosting, Forest, Logistic, Stacking
from viewfuse import TrustedClassifier
from viewfuse.datasets import add_conflict, drop_views
from viewfuse.evaluation import fit_on_split
from viewfuse.evaluation._answers import answers_of
from viewfuse.evaluation._compare import run_trials
from viewfuse.evaluation._statistics import Record, summarize
from viewfuse.metrics import _calibration_error

MODELS = {
    "viewfuse": lambda view_sizes: TrustedClassifier(view_sizes, n_jobs=1, device="cpu"),
    "logistic": lambda _: Logistic(),
    "forest": lambda _: Forest(),
    "boosting": lambda _: Boosting(),
    "stacking": Stacking,
}
CORRUPTIONS = {"missing": drop_views, "swapped": add_conflict}


def set_coverage(model, X, y):
    return answers_of(model, X, y).coverage(model.predict_set(X, error=0.1))


def measure(name, data, splits):
    """The records of `compare`, and the calibration error of all the runs' answers together.

    On a fold of thirty rows, even exact probabilities would show an error of about 10%.
    """

    def fit(estimator, split):
        return fit_on_split(estimator, data.views, data.y, split, groups=data.groups)

    models = {name: MODELS[name](data.view_sizes)}
    scoring = {"set_coverage": set_coverage} if name == "viewfuse" else None
    records, pooled = [], defaultdict(list)
    with threadpool_limits(1):
        for trial in run_trials(models, fit, data.views, data.y, splits, CORRUPTIONS):
            records += trial.records(scoring)
            for condition, X in trial.tests.items():
                answers = answers_of(trial.model, X, trial.y)
                correct = answers.predicted == answers.target
                pooled[condition] += zip(correct, answers.probability.max(axis=1), strict=True)
    errors = {
        condition: _calibration_error(*np.array(rows, dtype=float).T, np.ones(len(rows)))
        for condition, rows in pooled.items()
    }
    return {"model": name, "records": records, "pooled_calibration_error": errors}


def table_of(results, splits):
    """`compare`'s table, with the pooled calibration error in place of the mean one."""
    table = summarize([Record(*row) for result in results for row in result["records"]], splits)
    for result in results:
        for condition, error in result["pooled_calibration_error"].items():
            key = condition, "calibration_error", result["model"]
            table.loc[key, ["mean", "std", "p_value"]] = error, np.nan, np.nan
    return table
