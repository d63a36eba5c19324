"""One model's answers on one data set, their scores, and the times of several models' fits."""

import warnings
from collections import defaultdict
from contextlib import contextmanager
from time import perf_counter, process_time

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import viewfuse
from bench.comparison.rivals import LightGBM, Logistic, Stack, log_loss
from viewfuse._scores import calibration_error
from viewfuse.datasets import add_conflict, drop_views

OURS = "viewfuse"
MODELS = {
    OURS: lambda sizes, threads, seed: viewfuse.TrustedClassifier(
        sizes, n_jobs=threads, random_state=seed
    ),
    "lightgbm": lambda sizes, threads, seed: LightGBM(threads),
    "stack": lambda sizes, threads, seed: Stack(sizes, threads),
    "logistic": lambda sizes, threads, seed: Logistic(),
}
CONDITIONS = {
    "clean": lambda views, y, seed: views,
    "missing": lambda views, y, seed: drop_views(views, random_state=seed)[0],
    "swapped": lambda views, y, seed: add_conflict(views, y, random_state=seed)[0],
}


@contextmanager
def limited_to(threads):
    """The largest values of C may not converge. The held-out rows judge what they gave."""
    with threadpool_limits(threads), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def training_rows(data, split):
    groups = None if data.groups is None else data.groups[split.train]
    return {"X": data.X[split.train], "y": data.y[split.train], "groups": groups}


def measure(name, data, splits):
    """Arrays over the test rows of all runs: "row", "run", "y", and each condition's probabilities.

    A model that makes prediction sets also has "CONDITION_covered".
    """
    parts = defaultdict(list)
    for run, split in enumerate(splits):
        views, y = [view[split.test] for view in data.views], data.y[split.test]
        found = {"row": split.test, "run": np.full(len(y), run), "y": y}
        with limited_to(1):
            model = MODELS[name](data.view_sizes, 1, run).fit(**training_rows(data, split))
            for condition, corrupt in CONDITIONS.items():
                X = np.hstack(corrupt(views, y, run))
                found[condition] = np.zeros((len(y), data.y.max() + 1))
                found[condition][:, model.classes_] = model.predict_proba(X)
                if hasattr(model, "predict_set"):
                    is_true = y[:, None] == model.classes_
                    sets = model.predict_set(X, error=0.1)
                    found[f"{condition}_covered"] = (sets & is_true).any(axis=1)
        for key, values in found.items():
            parts[key].append(values)
    return {key: np.concatenate(values) for key, values in parts.items()}


def scores_of(answers):
    """By (condition, score), over all the runs' answers together.

    On a fold of thirty rows, even exact probabilities would show a calibration error of about 10%.
    """
    scores, y = {}, answers["y"]
    for condition in CONDITIONS:
        probability = answers[condition]
        correct = probability.argmax(axis=1) == y
        scores[condition, "accuracy"] = correct.mean()
        scores[condition, "log_loss"] = log_loss(y, probability)
        scores[condition, "calibration_error"] = calibration_error(
            correct, probability.max(axis=1), np.ones(len(y))
        )
        if f"{condition}_covered" in answers:
            scores[condition, "coverage"] = answers[f"{condition}_covered"].mean()
    return pd.Series(scores).rename_axis(["condition", "score"])


def time_fits(names, data, splits, threads=1, turns=1, cpu=False):
    """Each model's seconds per fit, with its tuning: the best turn, averaged over the splits.

    The models take turns, so that a machine whose speed drifts slows all of them alike.
    """
    clock, seconds = (
        process_time if cpu else perf_counter,
        np.empty((len(splits), turns, len(names))),
    )
    with limited_to(threads):
        for run, split in enumerate(splits):
            rows = training_rows(data, split)
            for turn, i in np.ndindex(turns, len(names)):
                model, start = MODELS[names[i]](data.view_sizes, threads, run), clock()
                model.fit(**rows)
                seconds[run, turn, i] = clock() - start
    return pd.Series(seconds.min(axis=1).mean(axis=0), names)
