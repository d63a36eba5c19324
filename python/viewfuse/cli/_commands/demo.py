"""viewfuse demo"""

from argparse import Namespace

import numpy as np

from ...cisf import CISFClassifier
from ...datasets import Dataset, add_noise
from ...datasets._dataset import take
from ...datasets._demo import LABEL_NAMES, VIEW_NAMES, digit_views
from ...evaluation import Split, make_splits, score
from ...evaluation._answers import Answers
from ...trusted import TrustedClassifier
from .._data import labels_of
from .._terminal import Report
from .._training import fit, use_device


def run(args: Namespace) -> Report:
    views, digits = digit_views()
    classes = Dataset(views=views, view_names=VIEW_NAMES, y=digits)
    label_sets = Dataset(views=views, view_names=VIEW_NAMES, y=digit_views(multilabel=True)[1])
    (split,) = make_splits(digits, n_runs=1, random_state=args.seed)
    return {
        "data": "handwritten digits of 8 by 8 pixels (E. Alpaydin and C. Kaynak, via scikit-learn)",
        "views": f"bands of pixel rows: {', '.join(VIEW_NAMES)}",
        "training_rows": len(split.train),
        "test_rows": len(split.test),
        "trusted": _trusted(classes, split, args),
        "cisf": _cisf(label_sets, split, args.seed),
    }


def _trusted(data: Dataset, split: Split, args: Namespace) -> Report:
    estimator = TrustedClassifier(random_state=args.seed)
    use_device(estimator, args.device)
    model, test = fit(estimator, data, split), take(data, split.test)
    clean = Answers.of(model, test.views, test.y)

    def trust(rows: str, views: list[np.ndarray]) -> Report:
        opinion = model.predict_opinion(views)
        return {
            "test_rows": rows,
            "accuracy": float(np.mean(opinion.probability.argmax(axis=1) == labels_of(test))),
            "median_uncertainty": float(np.median(opinion.uncertainty)),
            "median_conflict": float(np.median(opinion.conflict)),
        }

    def noisy(*hit: int) -> list[np.ndarray]:
        return add_noise(test.views, view=hit, intensity=2, random_state=args.seed)[0]

    top, *others = test.views
    shuffled = np.random.default_rng(args.seed).permutation(top)
    return {
        "task": "tell the digit, with TrustedClassifier",
        # The digits are too few for "auto" to choose a GPU.
        "backend": "torch" if args.device.startswith("cuda") else "cpp",
        "accuracy": [
            *clean.view_accuracy(),
            {"view": "fused", "accuracy": clean.score()["accuracy"]},
        ],
        "trust": [
            trust("clean", test.views),
            trust("top missing", [np.full_like(top, np.nan), *others]),
            trust("top of another image", [shuffled, *others]),
            trust("noise in top", noisy(0)),
            trust("noise in every view", noisy(0, 1, 2)),
        ],
    }


def _cisf(data: Dataset, split: Split, seed: int) -> Report:
    def scores(kernel: str) -> Report:
        estimator = CISFClassifier(kernel=kernel, n_components=256, random_state=seed)
        model, test = fit(estimator, data, split), take(data, split.test)
        return {"kernel": kernel, **score(model, test.views, test.y)}

    return {
        "task": "tell five labels derived from the digit, with CISFClassifier",
        "derived_labels": LABEL_NAMES,
        "backend": "cpp",
        "scores": [scores("linear"), scores("rbf")],
    }
