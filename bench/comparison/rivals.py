"""The tools that a user might pick instead. Any tuning is by log loss, within the training rows."""

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bench.experiments.common import logistic_grid
from viewfuse._data.folds import make_folds
from viewfuse._data.views import split_views
from viewfuse._scores import LEAST_PROBABILITY
from viewfuse.evaluation._scores import log_loss

INVERSE_PENALTIES = np.logspace(-4, 3, 15)
PATIENCE = 2  # steps of C without a better log loss


def shuffled_folds(n_folds, y, groups, seed):
    """By class and by group. The rows of a file may be sorted, so they are shuffled first."""
    order = np.random.default_rng(seed).permutation(len(y))
    folds = make_folds(n_folds, y[order], None if groups is None else groups[order])
    return [(order[train], order[test]) for train, test in folds]


def with_all_classes(model, X, n_classes):
    """Probabilities with a column for each class, though the model's rows may have lacked some."""
    probability = np.zeros((X.shape[0], n_classes))
    probability[:, model.classes_] = model.predict_proba(X)
    return probability


class Rival(ClassifierMixin, BaseEstimator):
    """Subclasses see classes as numbers from 0."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y, groups=None):
        self.classes_, y = np.unique(y, return_inverse=True)
        self._fit(X, y, groups)
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class Logistic(Rival):
    """On standardised features. C rises for as long as the log loss of three folds falls.

    Each fit starts from the last one's solution, which makes a fine grid as cheap as a coarse one.
    """

    def _fit(self, X, y, groups):
        scaler = make_pipeline(
            SimpleImputer(keep_empty_features=True),
            StandardScaler(with_mean=not sparse.issparse(X)),
        )
        plain = LogisticRegression(max_iter=1000, warm_start=True)
        folds = [
            (train, test, clone(scaler).fit(X[train]).transform(X).astype(float), clone(plain))
            for train, test in shuffled_folds(3, y, groups, self.random_state)
        ]
        ((name, penalties),) = logistic_grid("logisticregression", INVERSE_PENALTIES).items()
        self.loss_, best = np.inf, 0
        for step, penalty in enumerate(penalties):
            held_out = np.zeros((len(y), len(self.classes_)))
            for train, test, scaled, model in folds:
                model.set_params(**{name.split("__")[1]: penalty}).fit(scaled[train], y[train])
                held_out[test] = with_all_classes(model, scaled[test], len(self.classes_))
            if (loss := log_loss(y, held_out)) < self.loss_:
                self.loss_, self.held_out_, best = loss, held_out, step
            if step - best == PATIENCE:
                break
        # From a cold start with a large C, the default tolerance stops far from the optimum.
        final = make_pipeline(scaler, plain.set_params(tol=1e-6))
        self.model_ = final.set_params(**{name: penalties[best]}).fit(X, y)


class Forest(Rival):
    def _fit(self, X, y, groups):
        forest = RandomForestClassifier(200, random_state=self.random_state)
        self.model_ = make_pipeline(SimpleImputer(), forest).fit(X, y)


class Boosting(Rival):
    """A fifth of the rows chooses the number of rounds, and then all rows are fitted.

    scikit-learn's own validation share would part a subject's rows.
    """

    def _fit(self, X, y, groups):
        train, test = shuffled_folds(5, y, groups, self.random_state)[0]
        test = test[np.isin(y[test], y[train])]
        boosting = HistGradientBoostingClassifier(
            max_iter=150,
            max_leaf_nodes=8,
            min_samples_leaf=10,
            l2_regularization=1,
            max_features=0.2,
            max_bins=32,
            early_stopping=True,
            random_state=self.random_state,
        )
        scores = boosting.fit(X[train], y[train], X_val=X[test], y_val=y[test]).validation_score_
        rounds = max(1, int(np.argmax(scores)))  # the first score is of no round at all
        self.model_ = clone(boosting).set_params(max_iter=rounds, early_stopping=False).fit(X, y)


class Stacking(Rival):
    """A tuned logistic regression per view, and another on their held-out answers.

    A view's model learns from the rows that have the view. Where the view is missing, its answer
    is the class frequencies. The second model reads probabilities or their logarithms, whichever
    gives the lower held-out log loss.
    """

    def __init__(self, view_sizes=None, random_state=None):
        self.view_sizes, self.random_state = view_sizes, random_state

    def _fit(self, X, y, groups):
        self.frequencies_, self.view_models_, answers = np.bincount(y) / len(y), [], []
        for view, rows in self._views(X):
            own_groups = None if groups is None else groups[rows]
            model = Logistic(self.random_state).fit(view[rows], y[rows], own_groups)
            self.view_models_.append(model)
            answers.append(self._spread(model.held_out_, model, rows))
        candidates = [
            (Logistic(self.random_state).fit(form(np.hstack(answers)), y, groups), form)
            for form in (np.asarray, floored_log)
        ]
        self.model_, self.form_ = min(candidates, key=lambda pair: pair[0].loss_)

    def predict_proba(self, X):
        answers = [
            self._spread(model.predict_proba(view)[rows], model, rows)
            for model, (view, rows) in zip(self.view_models_, self._views(X), strict=True)
        ]
        return self.model_.predict_proba(self.form_(np.hstack(answers)))

    def _views(self, X):
        """Each view, with the rows that have it."""
        return [(view, ~np.isnan(view).all(axis=1)) for view in split_views(X, self.view_sizes)]

    def _spread(self, probability, model, rows):
        answers = np.where(rows[:, None], 0, self.frequencies_)
        answers[np.ix_(rows, model.classes_)] = probability
        return answers


def floored_log(probability):
    return np.log(probability.clip(min=LEAST_PROBABILITY))
