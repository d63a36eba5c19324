"""The experiments of the CISF paper, on any data set with several labels per row."""

import warnings
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from bench.experiments.common import (
    Report,
    argument_parser,
    logistic_grid,
    mean_and_deviation,
    read_data,
)
from viewfuse import CISFClassifier, plot, stack_views
from viewfuse._data.views import side_by_side, split_views
from viewfuse.cisf._features import scale_rows
from viewfuse.evaluation import compare, make_splits
from viewfuse.metrics import ranking_average_precision

SCORES = ["hamming_loss", "ranking_loss", "one_error", "coverage", "average_precision"]
PAPER_GRID = {"alpha": np.logspace(-3, 2, 6), "gamma": [0.01, 0.05, 0.1, 0.5, 1, 5, 10]}
# Each setting's values, and the objectives that have its term.
BOTH = ("joint", "separate")
SENSITIVITY = {
    "alpha": (PAPER_GRID["alpha"], BOTH),
    "gamma": (PAPER_GRID["gamma"], BOTH),
    "beta": ([0.001, 0.01, 0.1, 0.3, 0.9], ("separate",)),  # any beta under 4 / n_views is valid
    "eta": (np.logspace(-2, 2, 5), BOTH),
}
ABLATIONS = {
    "all parts": ({}, {}),
    # Only eta then limits the fit.
    "nC: no common part": ({"common": False}, {"eta": np.logspace(-3, 0, 4)}),
    "nI: no individual part": ({"individual": False}, {}),
    "nL: no label correlation": ({"label_correlation": False}, {}),
    "alpha = gamma = 0": ({"alpha": 0, "gamma": 0}, {}),
    "gain = 1": ({"gain": 1}, {}),
}


class CentredKernelRidge(KernelRidge):
    """With the labels' mean as its intercept, which the other methods have too."""

    def fit(self, X, y):
        self.mean_ = y.mean(axis=0)
        return super().fit(X, y - self.mean_)

    def predict(self, X):
        return super().predict(X) + self.mean_


def validation_precision(model, X, Y):
    rank = getattr(model, "decision_function", model.predict)
    return ranking_average_precision(Y, rank(X))


def tuned(model, grid):
    """`compare` lets a search choose by the validation rows of each split."""
    if not grid:
        return model
    return GridSearchCV(model, grid, scoring=validation_precision, refit=False, error_score="raise")


class Experiments:
    def __init__(self, data, options):
        self.X, self.Y, self.groups = stack_views(data.views)[0], data.y.astype(int), data.groups
        self.splits = make_splits(self.Y, groups=self.groups, n_runs=options.runs)
        self.view_sizes, self.scaling = data.view_sizes, "sqrt" if options.sqrt else None
        given = {"view_sizes": self.view_sizes, "scaling": self.scaling}
        self.cisf = partial(CISFClassifier, **given, random_state=0)
        self.preset = CISFClassifier.from_preset("cisf", **given)

    def rival(self, model, standardized=False):
        """On all the features joined, scaled as CISF scales them unless it is `standardized`."""
        scaler = StandardScaler(with_mean=not sparse.issparse(self.X))
        steps = [SimpleImputer(), *[scaler] * (standardized or not self.scaling), model]
        if not self.scaling:
            return make_pipeline(*steps)

        def roots(X):
            return side_by_side(scale_rows(split_views(X, self.view_sizes), self.scaling))

        return make_pipeline(FunctionTransformer(roots), *steps)

    def brief_methods(self):
        """Those that take seconds per split at the size of Corel5k."""
        methods = self.methods()
        names = ("CISF, defaults", "CISF, nI", "CISF, rbf", "ridge", "RidgeCV")
        brief = {name: methods[name] for name in names}
        return brief | {"CISF, preset": (self.preset, {})}

    def methods(self):
        """Each with the grid that the validation rows choose from."""
        logistic = OneVsRestClassifier(LogisticRegression(max_iter=1000))
        # Squared distances grow with the number of standardised features, or of unit-length views.
        spread = len(self.view_sizes) if self.scaling else self.X.shape[1]
        ridges = np.logspace(-1, 2, 7) if self.scaling else np.logspace(0, 5, 11)
        return {
            "CISF, defaults": (self.cisf(), {}),
            "CISF, nI": (self.cisf(individual=False), {}),
            "CISF, rbf": (self.cisf(kernel="rbf"), {}),
            "CISF, preset, tuned": (self.preset, PAPER_GRID),
            "ridge": (self.rival(Ridge()), {"ridge__alpha": ridges}),
            "RidgeCV": (self.rival(RidgeCV(np.logspace(-1, 6, 15)), standardized=True), {}),
            "logistic regression": (
                self.rival(logistic),
                logistic_grid("onevsrestclassifier__estimator", np.logspace(-3, 1, 9)),
            ),
            "kernel ridge": (
                self.rival(CentredKernelRidge(kernel="rbf")),
                {
                    "centredkernelridge__alpha": [0.1, 0.3, 1, 3],
                    "centredkernelridge__gamma": np.array([0.5, 1, 2]) / spread,
                },
            ),
        }

    def compare(self, methods):
        models = {name: tuned(*method) for name, method in methods.items()}
        return compare(models, self.X, self.Y, groups=self.groups, cv=self.splits).loc["clean"]

    def rows(self, methods):
        table = self.compare(methods)
        return {
            name: {s.replace("_", " "): mean_and_deviation(table.loc[s, name], 3) for s in SCORES}
            for name in methods
        }

    def draw_sensitivity(self, axes, name):
        values, objectives = SENSITIVITY[name]
        if name == "beta":
            values = [value for value in values if value < 4 / len(self.view_sizes)]
        for objective in objectives:
            model = partial(self.cisf, objective=objective, max_iter=200)
            table = self.compare({str(value): (model(**{name: value}), {}) for value in values})
            precision = table.loc["average_precision"]
            style = {"marker": "o", "capsize": 3, "color": f"C{BOTH.index(objective)}"}
            axes.errorbar(values, precision["mean"], precision["std"], label=objective, **style)
        axes.set(xscale="log", xlabel=name, ylabel="Average precision")
        axes.legend(title="objective")

    def draw_convergence(self, axes, model):
        train = self.splits[0].train
        plot.convergence(model.fit(self.X[train], self.Y[train]).objective_history_, ax=axes)

    def write(self, report, brief):
        methods = self.brief_methods() if brief else self.methods()
        title = f"Test scores over {len(self.splits)} splits"
        report.table(title, self.rows(methods))
        if brief:
            return
        for objective in BOTH:
            model = partial(self.cisf, objective=objective)
            ablations = {name: (model(**part), grid) for name, (part, grid) in ABLATIONS.items()}
            report.table(f"The {objective} objective with one change", self.rows(ablations))
        for file, names in (("sensitivity", PAPER_GRID), ("sensitivity_beta_eta", ("beta", "eta"))):
            panels = {f"Varying {name}": name for name in names}
            report.figure(
                f"Sensitivity to {' and '.join(names)}", file, self.draw_sensitivity, panels
            )
        panels = {"preset": self.preset, "defaults": self.cisf()}
        report.figure("Convergence", "convergence", self.draw_convergence, panels)


def main(arguments=None):
    parser = argument_parser(__doc__, runs=5)
    parser.add_argument("--sqrt", action="store_true", help="take the roots of each view's shares")
    options = parser.parse_args(arguments)
    data = read_data(parser, options, multilabel=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # at the far ends of the grids
        report = Report(options.output, "CISF's experiments")
        Experiments(data, options).write(report, options.brief)


if __name__ == "__main__":
    main()
