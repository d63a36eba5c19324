"""viewfuse demo"""

from argparse import Namespace
from itertools import pairwise

import numpy as np

from ...cisf import CISFClassifier
from ...datasets import Dataset, add_noise, demo_digits
from ...evaluation import Split, make_splits, score
from ...trusted import TrustedClassifier
from .._answers import Answers, decisions
from .._data import labels_of
from .._models import use_device
from .._study import VIEW_STATES
from .._terminal import Report
from .._training import fit

_CONFIDENCE_EDGES = (0, 0.7, 0.9, 0.99, 1)
_SET_ERRORS = (0.02, 0.01, 0.005)


def run(args: Namespace) -> Report:
    classes, label_sets = demo_digits(), demo_digits(multilabel=True)
    (split,) = make_splits(classes.y, n_runs=1, random_state=args.seed)
    return {
        "data": "handwritten digits of 8 by 8 pixels (E. Alpaydin and C. Kaynak, via scikit-learn)",
        "views": f"bands of pixel rows: {', '.join(classes.view_names)}",
        "training_rows": len(split.train),
        "test_rows": len(split.test),
        "trusted": _trusted(classes, split, args),
        "cisf": _cisf(label_sets, split, args.seed),
    }


def _trusted(data: Dataset, split: Split, args: Namespace) -> Report:
    estimator = TrustedClassifier(random_state=args.seed)
    use_device(estimator, args.device)
    model, test = fit(estimator, data, split), data.take(split.test)
    clean = Answers(model, test.views, test.y)

    def trust(rows: str, views: list[np.ndarray]) -> Report:
        opinion = model.predict_opinion(views)
        return {
            "test_rows": rows,
            "accuracy": float(np.mean(opinion.probability.argmax(axis=1) == labels_of(test))),
            "median_uncertainty": float(np.median(opinion.uncertainty)),
            "median_conflict": float(np.median(opinion.conflict)),
        }

    def states(rows: str, views: list[np.ndarray]) -> Report:
        found = model.check_views(views)["top"]
        return {"test_rows": rows, **{state: int((found == state).sum()) for state in VIEW_STATES}}

    def noisy(*hit: int) -> list[np.ndarray]:
        return add_noise(test.views, view=hit, intensity=2, random_state=args.seed)[0]

    top, *others = test.views
    cases = {
        "clean": test.views,
        "top missing": [np.full_like(top, np.nan), *others],
        "top of another image": [np.random.default_rng(args.seed).permutation(top), *others],
        "noise in top": noisy(0),
        "noise in every view": noisy(0, 1, 2),
        "top reads zero": [np.zeros_like(top), *others],
    }
    return {
        "task": "tell the digit, with TrustedClassifier",
        "backend": {"cpu": "cpp", "auto": "auto"}.get(args.device, "torch"),
        "accuracy": [
            *clean.view_accuracy(),
            {"view": "fused", "accuracy": model.score(test.views, test.y)},
        ],
        "calibration": _calibration(clean),
        "sets": _sets(clean),
        "trust": [trust(*case) for case in cases.items()],
        "state_of_the_top_view": [states(*case) for case in cases.items()],
    }


def _calibration(answers: Answers) -> Report:
    bins, (correct, confidence) = [], decisions(answers.model, answers.truth, answers.scores)
    for low, high in pairwise(_CONFIDENCE_EDGES):
        if (inside := (confidence > low) & (confidence <= high)).any():
            bins.append(
                {
                    "probability": f"{low:g} to {high:g}",
                    "test_rows": int(inside.sum()),
                    "mean_probability": float(confidence[inside].mean()),
                    "accuracy": float(correct[inside].mean()),
                }
            )
    return {"aim": "answers are right about as often as their probability says", "bins": bins}


def _sets(answers: Answers) -> Report:
    def measure(error: float) -> Report:
        sets = answers.model.predict_set(answers.X, error=error)
        return {
            "error_asked_for": error,
            "error_on_test_rows": 1 - answers.coverage(sets),
            "digits_per_set": float(sets.sum(axis=1).mean()),
        }

    return {
        "aim": "list the digits that cannot be ruled out, and miss about the share asked for",
        "errors": list(map(measure, _SET_ERRORS)),
    }


def _cisf(data: Dataset, split: Split, seed: int) -> Report:
    def scores(kernel: str) -> Report:
        estimator = CISFClassifier(kernel=kernel, n_components=256, random_state=seed)
        model, test = fit(estimator, data, split), data.take(split.test)
        return {"kernel": kernel, **score(model, test.views, test.y)}

    return {
        "task": "tell five labels derived from the digit, with CISFClassifier",
        "derived_labels": data.label_names,
        "backend": "cpp",
        "scores": [scores("linear"), scores("rbf")],
    }
