"""The experiments of the TMDL-OA and ECML papers, on any data set with one class per row."""

from functools import partial

import numpy as np
from scipy import sparse

from bench.comparison.rivals import Logistic
from bench.experiments.common import Report, argument_parser, mean_and_deviation, read_data
from viewfuse import TrustedClassifier, TrustedClassifierCV, plot
from viewfuse.datasets import add_noise
from viewfuse.evaluation import compare, fit_on_split, make_splits

PRESETS = ["tmdl-oa", "tmc", "ecml"]
MODELS = [*PRESETS, "defaults", "logistic regression"]
STUDIED = ["tmdl-oa", "defaults"]  # whose training and uncertainty are looked into
INTENSITIES = [0.1, 0.5, 1, 2]
ABLATIONS = [("fusion", name) for name in ("mean", "dempster")] + [
    ("consistency_weight", weight) for weight in (0.0, 0.5, 1.0)
]
COLUMNS = {
    "accuracy, %": ("clean", "accuracy"),
    "macro f1, %": ("clean", "macro_f1"),
    "calibration error, %": ("clean", "calibration_error"),
    "conflictive accuracy, %": ("conflictive", "accuracy"),
}
UNCERTAINTIES = {
    "fused": lambda model, X, y: model.predict_opinion(X).uncertainty.mean(),
    "surest view": lambda model, X, y: model.predict_opinion(X).view_uncertainty.mean(0).min(),
}


def dense(view):
    return view.toarray() if sparse.issparse(view) else np.array(view)


class Conflictive:
    """The test rows of ECML's code, which differ from those of `add_noise` and `add_conflict`.

    That code scales each feature of the whole set to [0, 1], so its noise is in units of a
    feature's range. Each swapped view comes from the whole set's first row of the next class.
    """

    NOISE, NOISY_SHARE, SWAPPED_SHARE = 0.5, 0.1, 0.4

    def __init__(self, views, y):
        self.classes, first_rows = np.unique(y, return_index=True)
        self.donors = [dense(view[first_rows]) for view in views]
        self.ranges = [np.nanmax(v, axis=0) - np.nanmin(v, axis=0) for v in map(dense, views)]

    def __call__(self, views, y, random_state):
        rng, views = np.random.default_rng(random_state), list(map(dense, views))
        noisy, swapped = (
            rng.permutation(len(y)) < int(share * len(y))
            for share in (self.NOISY_SHARE, self.SWAPPED_SHARE)
        )
        for row in np.flatnonzero(noisy):
            for i in rng.permutation(len(views))[: rng.integers(len(views))]:  # 0 to V - 1 views
                views[i][row] += rng.normal(0, self.NOISE * self.ranges[i])
        next_class = (self.classes.searchsorted(y) + 1) % len(self.classes)
        for row in np.flatnonzero(swapped):
            i = rng.integers(len(views))
            views[i][row] = self.donors[i][next_class[row]]
        return views, noisy | swapped


def noise_in_half(views, random_state):
    """Each run puts its noise in another view."""
    view = random_state % len(views)
    return add_noise(views, view=view, fraction=0.5, intensity=0.5, random_state=random_state)


def cells(table, name):
    return {
        title: mean_and_deviation(table.loc[(*key, name)], 2, 100) for title, key in COLUMNS.items()
    }


class Experiments:
    def __init__(self, data, options):
        self.data, self.options = data, options
        self.splits = make_splits(data.y, groups=data.groups, n_runs=options.runs)
        self.corruptions = {"conflictive": Conflictive(data.views, data.y), "noise": noise_in_half}

    def model(self, name, *, search=False, **changes):
        if name == "logistic regression":
            return Logistic()
        kind = TrustedClassifierCV if search and name in PRESETS else TrustedClassifier
        make = kind if name == "defaults" else partial(kind.from_preset, name)
        return make(
            **changes, **({"max_epochs": self.options.epochs} if self.options.epochs else {})
        )

    def compare(self, models, scoring=None):
        data, how = self.data, {"cv": self.splits, "corruptions": self.corruptions}
        return compare(models, data.views, data.y, groups=data.groups, scoring=scoring, **how)

    def watched(self, name):
        """On the first split. Its test rows are only watched: nothing stops early."""
        data, model = self.data, self.model(name, random_state=0)
        return fit_on_split(
            model, data.views, data.y, self.splits[0], groups=data.groups, watch=True
        )

    def draw_error_by_epoch(self, axes, model):
        errors = (model.history_[key] for key in ("validation_error", "validation_view_error"))
        plot.error_by_epoch(*errors, view_names=self.data.view_names, ax=axes)

    def draw_uncertainty(self, axes, model):
        views = [view[self.splits[0].test] for view in self.data.views]

        def uncertainty(intensity):
            noisy = add_noise(views, view=0, intensity=intensity, random_state=0)[0]
            return model.predict_opinion(noisy).view_uncertainty[:, 0]

        noisy = {f"noise {intensity}": uncertainty(intensity) for intensity in INTENSITIES}
        plot.uncertainty_density(uncertainty(0), noisy, ax=axes)

    def write(self, report):
        tables = {
            name: self.compare(
                {name: self.model(name, search=self.options.search)},
                UNCERTAINTIES if name in STUDIED else None,
            )
            for name in self.options.models
        }
        report.table(
            f"Test scores over {len(self.splits)} splits",
            {name: cells(table, name) for name, table in tables.items()},
        )
        if studied := [name for name in STUDIED if name in tables]:
            report.table(
                "Mean uncertainty, with noise of 0.5 in one view of half the test rows",
                {
                    name: {
                        u: f"{tables[name]['mean']['noise', u, name]:.3g}" for u in UNCERTAINTIES
                    }
                    for name in studied
                },
            )
        if self.options.brief:
            return
        fitted = {name: self.watched(name) for name in STUDIED}
        report.figure("Test error by epoch", "error_by_epoch", self.draw_error_by_epoch, fitted)
        title = "The first view's uncertainty under noise"
        report.figure(title, "uncertainty", self.draw_uncertainty, fitted)
        ablations = {"unchanged": self.model("tmdl-oa")} | {
            f"{key}={value}": self.model("tmdl-oa", **{key: value}) for key, value in ABLATIONS
        }
        table = self.compare(ablations)
        report.table(
            "The tmdl-oa preset with one change", {name: cells(table, name) for name in ablations}
        )


def main(arguments=None):
    parser = argument_parser(__doc__, runs=10)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS, help="to score")
    parser.add_argument(
        "--search", action="store_true", help="cross-validate the presets' learning rates"
    )
    parser.add_argument("--epochs", type=int, help="shorten every schedule, for a trial")
    options = parser.parse_args(arguments)
    data = read_data(parser, options, multilabel=False)
    Experiments(data, options).write(Report(options.output, "TMDL-OA's experiments"))


if __name__ == "__main__":
    main()
