"""Average precision on real data, over twenty random splits, with the default settings."""

import numpy as np
import pytest

from tests.cisf.problems import twenty_splits
from viewfuse import CISFClassifier, stack_views
from viewfuse.metrics import ranking_average_precision


@pytest.mark.parametrize(
    ("name", "kernel", "target"),
    [
        ("emotions", "linear", 0.785),
        ("scene", "linear", 0.84),
        ("emotions", "rbf", 0.815),
        ("scene", "rbf", 0.885),
    ],
)
def test_average_precision(real_data, name, kernel, target):
    views, Y = real_data(name)
    X, sizes = stack_views(views)
    precisions = []
    for train, test in twenty_splits(len(Y)):
        model = CISFClassifier(sizes, kernel=kernel, random_state=0).fit(X[train], Y[train])
        precisions.append(ranking_average_precision(Y[test], model.decision_function(X[test])))
    assert np.mean(precisions) >= target
