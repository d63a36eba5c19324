"""The experiments of the CISF paper, on any data set with several labels a row."""

import warnings
from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import ParameterGrid
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from bench.experiments.common import Report, argument_parser, logistic_grid, read_data, standardised
from viewfuse import CISFClassifier, plot
from viewfuse._views import side_by_side, split_views
from viewfuse.cisf._features import scale_rows
from viewfuse.evaluation import make_splits
from viewfuse.evaluation._scores import label_set_scores, summarize

PAPER_GRID = {"alpha": np.logspace(-3, 2, 6), "gamma": [0.01, 0.05, 0.1, 0.5, 1, 5, 10]}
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


def decision(model, X):
    """Scores that are positive for a label."""
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    return model.predict(X) - 0.5


class Experiments:
    def __init__(self, data, X, options):
        self.X, self.Y = X, data.y.astype(int)
        self.splits = make_splits(self.Y, n_runs=options.runs)
        self.view_sizes, self.scaling = data.view_sizes, "sqrt" if options.sqrt else None
        given = {"view_sizes": self.view_sizes, "scaling": self.scaling}
        self.cisf = partial(CISFClassifier, **given, random_state=0)
        self.preset = CISFClassifier.from_preset("cisf", **given)

    def rival(self, model):
        """On all the features joined, scaled as CISF scales them."""
        if not self.scaling:
            return standardised(model, self.X)

        def roots(X):
            return side_by_side(scale_rows(split_views(X, self.view_sizes), self.scaling))

        return make_pipeline(FunctionTransformer(roots), SimpleImputer(), model)

    def brief_methods(self):
        """Those that take seconds per split at the size of Corel5k."""
        methods = self.methods()
        brief = {name: methods[name] for name in ("CISF, defaults", "CISF, rbf", "ridge")}
        return brief | {"CISF, preset": (self.preset, {})}

    def methods(self):
        """Each with the grid that the validation rows choose from."""
        logistic = OneVsRestClassifier(LogisticRegression(max_iter=1000))
        # Squared distances grow with the number of standardised features, or of unit-length views.
        spread = len(self.view_sizes) if self.scaling else self.X.shape[1]
        ridges = np.logspace(-1, 2, 7) if self.scaling else np.logspace(0, 5, 11)
        return {
            "CISF, preset, tuned": (self.preset, PAPER_GRID),
            "CISF, defaults": (self.cisf(), {}),
            "CISF, rbf": (self.cisf(kernel="rbf"), {}),
            "ridge": (self.rival(Ridge()), {"ridge__alpha": ridges}),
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

    def summary(self, model, grid):
        runs = []
        for train, validation, test in self.splits:

            def scores(fitted, rows):
                found = decision(fitted, self.X[rows])
                return label_set_scores(self.Y[rows], found, found > 0)

            candidates = (
                clone(model).set_params(**settings).fit(self.X[train], self.Y[train])
                for settings in ParameterGrid(grid)
            )
            judged = ((scores(one, validation)["average_precision"], one) for one in candidates)
            runs.append(scores(max(judged, key=lambda pair: pair[0])[1], test))
        return summarize(runs)

    def row(self, model, grid):
        return {
            score.replace("_", " "): f"{mean:.3f}" + f" ± {deviation:.3f}" * (len(self.splits) > 1)
            for score, (mean, deviation) in self.summary(model, grid).items()
        }

    def draw_sensitivity(self, axes, name):
        values = PAPER_GRID[name]
        precision = [self.summary(self.cisf(**{name: v}), {})["average_precision"] for v in values]
        axes.errorbar(values, *zip(*precision, strict=True), marker="o", capsize=3)
        axes.set(xscale="log", xlabel=name, ylabel="Average precision")

    def draw_convergence(self, axes, model):
        train = self.splits[0].train
        plot.convergence(model.fit(self.X[train], self.Y[train]).objective_history_, ax=axes)

    def write(self, report, brief):
        methods = self.brief_methods() if brief else self.methods()
        report.table(
            f"Test scores over {len(self.splits)} splits",
            {name: self.row(*method) for name, method in methods.items()},
        )
        if brief:
            return
        report.table(
            "The defaults with one change",
            {name: self.row(self.cisf(**part), grid) for name, (part, grid) in ABLATIONS.items()},
        )
        panels = {f"Varying {name}": name for name in PAPER_GRID}
        report.figure("Sensitivity of the defaults", "sensitivity", self.draw_sensitivity, panels)
        panels = {"preset": self.preset, "defaults": self.cisf()}
        report.figure("Convergence", "convergence", self.draw_convergence, panels)


def main(arguments=None):
    parser = argument_parser(__doc__, runs=5)
    parser.add_argument("--sqrt", action="store_true", help="take the roots of each view's shares")
    parser.add_argument(
        "--brief", action="store_true", help="only the quick rows of the first table"
    )
    options = parser.parse_args(arguments)
    data, X = read_data(parser, options, multilabel=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # at the far ends of the grids
        report = Report(options.output, "CISF's experiments")
        Experiments(data, X, options).write(report, options.brief)


if __name__ == "__main__":
    main()
