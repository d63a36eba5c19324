"""The experiments of the TMDL-OA paper, on any data set with one class a row."""

from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from bench.experiments.common import Report, argument_parser, logistic_grid, read_data, standardised
from viewfuse import TrustedClassifier, TrustedClassifierCV, plot
from viewfuse._views import split_views
from viewfuse.datasets import add_noise
from viewfuse.evaluation import make_splits
from viewfuse.evaluation._scores import class_scores, summarize

PRESETS = ["tmdl-oa", "tmc", "ecml"]
STUDIED = ["tmdl-oa", "defaults"]  # whose training and uncertainty are looked into
INTENSITIES = [0.1, 0.5, 1, 2]
ABLATIONS = [{"fusion": name} for name in ("mean", "dempster")] + [
    {"consistency_weight": weight} for weight in (0.0, 0.5, 1.0)
]


class Experiments:
    def __init__(self, data, X, options):
        self.data, self.X, self.y = data, X, np.unique(data.y, return_inverse=True)[1]
        self.splits = make_splits(self.y, n_runs=options.runs)
        self.settings = {"view_sizes": data.view_sizes}
        self.settings |= {"max_epochs": options.epochs} if options.epochs else {}
        self.search = options.search

    def model(self, name, run, *, search=False, **changes):
        if name == "logistic regression":
            rival = standardised(LogisticRegression(max_iter=2000), self.X)
            return GridSearchCV(
                rival, logistic_grid("logisticregression", np.logspace(-2, 2, 5)), cv=3
            )
        kind = TrustedClassifierCV if search else TrustedClassifier
        make = kind if name == "defaults" else partial(kind.from_preset, name)
        return make(**self.settings, random_state=run, **changes)

    def fit(self, name, **changes):
        """One model a split."""
        return [
            self.model(name, run, **changes).fit(self.X[split.train], self.y[split.train])
            for run, split in enumerate(self.splits)
        ]

    def scores(self, models):
        runs = []
        for model, split in zip(models, self.splits, strict=True):
            probability = model.predict_proba(self.X[split.test])
            runs.append(class_scores(self.y[split.test], probability.argmax(1), probability))
        return {
            f"{score.replace('_', ' ')}, %": f"{100 * mean:.2f} ± {100 * deviation:.2f}"
            for score, (mean, deviation) in summarize(runs).items()
        }

    def noisy_opinion(self, model, run, **noise):
        """Each run puts its noise in another view."""
        views = split_views(self.X[self.splits[run].test], self.data.view_sizes)
        noisy = add_noise(views, view=run % len(views), random_state=run, **noise)[0]
        return model.predict_opinion(noisy)

    def draw_error_by_epoch(self, axes, name):
        train, _, test = self.splits[0]
        model = self.model(name, 0)  # the test rows are only watched: nothing stops early
        model.fit(self.X[train], self.y[train], X_val=self.X[test], y_val=self.y[test])
        errors = (model.history_[key] for key in ("validation_error", "validation_view_error"))
        plot.error_by_epoch(*errors, view_names=self.data.view_names, ax=axes)

    def draw_uncertainty(self, axes, model):
        clean, *noisy = (
            self.noisy_opinion(model, 0, intensity=intensity).view_uncertainty[:, 0]
            for intensity in [0, *INTENSITIES]
        )
        labels = [f"noise {intensity}" for intensity in INTENSITIES]
        plot.uncertainty_density(clean, dict(zip(labels, noisy, strict=True)), ax=axes)

    def fused_and_single_view(self, models):
        opinions = [
            self.noisy_opinion(model, run, intensity=0.5, fraction=0.5)
            for run, model in enumerate(models)
        ]
        fused = np.mean([opinion.uncertainty.mean() for opinion in opinions])
        single = np.mean([opinion.view_uncertainty.mean(0).min() for opinion in opinions])
        return {"fused": f"{fused:.3g}", "surest view": f"{single:.3g}"}

    def write(self, report):
        fitted = {name: self.fit(name, search=self.search) for name in PRESETS}
        fitted |= {name: self.fit(name) for name in ("defaults", "logistic regression")}
        scores = {name: self.scores(models) for name, models in fitted.items()}
        report.table(f"Test scores over {len(self.splits)} splits", scores)
        report.figure(
            "Test error by epoch",
            "error_by_epoch",
            self.draw_error_by_epoch,
            {name: name for name in STUDIED},
        )
        report.figure(
            "The first view's uncertainty under noise",
            "uncertainty",
            self.draw_uncertainty,
            {name: fitted[name][0] for name in STUDIED},
        )
        report.table(
            "Mean uncertainty, with noise of 0.5 in one view of half the test rows",
            {name: self.fused_and_single_view(fitted[name]) for name in STUDIED},
        )
        baseline = self.scores(self.fit("tmdl-oa")) if self.search else scores["tmdl-oa"]
        ablations = {
            "{}={}".format(*next(iter(change.items()))): self.scores(self.fit("tmdl-oa", **change))
            for change in ABLATIONS
        }
        report.table("The tmdl-oa preset with one change", {"unchanged": baseline} | ablations)


def main(arguments=None):
    parser = argument_parser(__doc__, runs=10)
    parser.add_argument(
        "--search", action="store_true", help="cross-validate the presets' learning rates"
    )
    parser.add_argument("--epochs", type=int, help="shorten every schedule, for a trial")
    options = parser.parse_args(arguments)
    data, X = read_data(parser, options, multilabel=False)
    Experiments(data, X, options).write(Report(options.output, "TMDL-OA's experiments"))


if __name__ == "__main__":
    main()
