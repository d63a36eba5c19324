"""The tools that a user might pick instead. Each tunes itself by log loss, on inner folds."""

import lightgbm
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from bench.experiments.common import logistic_grid
from viewfuse._data.views import split_views
from viewfuse._scores import LEAST_PROBABILITY, log_losses

FEW_ROWS = 800
MANY_COLUMNS = 100
INVERSE_PENALTIES = np.logspace(-4, 3, 15)
ALWAYS_TRIED = 11  # up to C = 10: on grouped rows, the loss can rise before it falls
PATIENCE = 2  # steps of C without a better log loss


def inner_folds(y, groups):
    kind = StratifiedKFold if groups is None else StratifiedGroupKFold
    splitter = kind(5 if len(y) < FEW_ROWS else 3, shuffle=True, random_state=1)
    return list(splitter.split(y, y, groups))


def log_loss(y, probability):
    return log_losses(probability[np.arange(len(y)), y]).mean()


class Rival(ClassifierMixin, BaseEstimator):
    """Subclasses see classes as numbers from 0. `held_out` gives their inner folds' answers."""

    def fit(self, X, y, groups=None):
        self.classes_, y = np.unique(y, return_inverse=True)
        self._fit(X, y, inner_folds(y, groups))
        return self

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class Logistic(Rival):
    """On standardised columns, with the mean for a blank.

    Each value of C starts from the last one's solution, which makes a fine grid cheap.
    """

    def _fit(self, X, y, folds):
        X, plain = X.astype(float), LogisticRegression(max_iter=300, warm_start=True)
        parts = [(train, test, scaler_for(X[train]).transform(X)) for train, test in folds]
        models = [clone(plain) for _ in folds]
        ((name, penalties),) = logistic_grid("", INVERSE_PENALTIES).items()
        settings = [{name.removeprefix("__"): penalty} for penalty in penalties]
        self.loss_, best = np.inf, 0
        for step, setting in enumerate(settings):
            answers = np.zeros((len(y), len(self.classes_)))
            for model, (train, test, scaled) in zip(models, parts, strict=True):
                model.set_params(**setting).fit(scaled[train], y[train])
                answers[np.ix_(test, model.classes_)] = model.predict_proba(scaled[test])
            if (loss := log_loss(y, answers)) < self.loss_ - 1e-5:
                self.loss_, self._answers, best = loss, answers, step
            if step - best >= PATIENCE and step + 1 >= ALWAYS_TRIED:
                break
        self.scaler_ = scaler_for(X)
        self.model_ = plain.set_params(**settings[best]).fit(self.scaler_.transform(X), y)

    def held_out(self, X):
        return self._answers

    def predict_proba(self, X):
        return self.model_.predict_proba(self.scaler_.transform(X.astype(float)))


def scaler_for(X):
    """Wide rows are also turned into their own span, which is quicker and changes no answer."""
    is_dense = not sparse.issparse(X)
    steps = SimpleImputer(keep_empty_features=True), StandardScaler(with_mean=is_dense)
    scaler = make_pipeline(*steps).fit(X)
    if is_dense and X.shape[1] > len(X):
        basis = np.linalg.qr(scaler.transform(X).T)[0]
        return make_pipeline(scaler, FunctionTransformer(lambda rows: rows @ basis).fit(X))
    return scaler


class LightGBM(Rival):
    """Early stopping on the inner folds chooses the number of rounds; then all rows are fitted."""

    def __init__(self, n_jobs=1):
        self.n_jobs = n_jobs

    def _fit(self, X, y, folds):
        is_binary = len(self.classes_) == 2
        settings = {
            "objective": "binary" if is_binary else "multiclass",
            "num_class": 1 if is_binary else len(self.classes_),
            "learning_rate": 0.05 if is_binary else 0.1,
            "num_leaves": 15,
            "min_data_in_leaf": 5 if len(y) < FEW_ROWS else 20,
            "feature_fraction": 0.3 if X.shape[1] > MANY_COLUMNS else 0.7,
            "bagging_fraction": 0.8,
            "bagging_freq": 1,
            "lambda_l2": 1,
            "max_bin": 63,
            "force_col_wise": True,
            "num_threads": self.n_jobs,
            "seed": 0,
            "verbose": -1,
        }
        rows, stop = lightgbm.Dataset(X, y), lightgbm.early_stopping(20, verbose=False)
        search = lightgbm.cv(settings, rows, 500, folds, callbacks=[stop], return_cvbooster=True)
        self._folds, self._boosters = folds, search["cvbooster"].boosters
        self.n_rounds_ = search["cvbooster"].best_iteration
        self.model_ = lightgbm.train(settings, rows, self.n_rounds_)

    def held_out(self, X):
        answers = np.zeros((len(X), len(self.classes_)))
        for booster, (_, test) in zip(self._boosters, self._folds, strict=True):
            answers[test] = self._answer(booster, X[test])
        return answers

    def predict_proba(self, X):
        return self._answer(self.model_, X)

    def _answer(self, booster, X):
        found = booster.predict(X, num_iteration=self.n_rounds_, num_threads=self.n_jobs)
        return found if found.ndim == 2 else np.column_stack([1 - found, found])


class Stack(Rival):
    """`Logistic` and `LightGBM` on each view and on all columns, under another `Logistic`.

    That one reads their held-out probabilities, or the logarithms if those give a lower log loss.
    """

    def __init__(self, view_sizes=None, n_jobs=1):
        self.view_sizes, self.n_jobs = view_sizes, n_jobs

    def _fit(self, X, y, folds):
        def fitted(model, table):
            model.classes_ = np.arange(len(self.classes_))
            model._fit(table, y, folds)
            return model

        self.members_, answers = [], []
        for i, table in enumerate(self._tables(X)):
            for model in (fitted(Logistic(), table), fitted(LightGBM(self.n_jobs), table)):
                self.members_.append((i, model))
                answers.append(model.held_out(table))
        tops = [
            (fitted(Logistic(), self._joined(answers, form)), form)
            for form in (np.asarray, centred_log)
        ]
        self.model_, self.form_ = min(tops, key=lambda top: top[0].loss_)

    def predict_proba(self, X):
        tables = self._tables(X)
        answers = [model.predict_proba(tables[i]) for i, model in self.members_]
        return self.model_.predict_proba(self._joined(answers, self.form_))

    def _tables(self, X):
        return [X, *split_views(X, self.view_sizes)]

    def _joined(self, answers, form):
        first = 1 if len(self.classes_) == 2 else 0  # of two classes, one says it all
        return np.hstack([form(answer)[:, first:] for answer in answers])


def centred_log(probability):
    logs = np.log(probability.clip(min=LEAST_PROBABILITY))
    return logs - logs.mean(axis=1, keepdims=True)
