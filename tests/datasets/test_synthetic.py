import tracemalloc

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

from tests.synthetic import make_multiclass, make_multilabel
from viewfuse.metrics import ranking_average_precision


@pytest.mark.parametrize("n_classes", [2, 10, 100])
def test_classes_are_learnable_but_not_trivial(n_classes):
    views, y = make_multiclass(3000, [20, 30], n_classes)

    def accuracy(X):
        return LinearDiscriminantAnalysis().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:])

    assert max(0.7, *map(accuracy, views)) < accuracy(np.hstack(views)) < 0.97


@pytest.mark.parametrize("n_labels", [6, 260])
def test_labels_are_learnable_but_not_trivial(n_labels):
    views, Y = make_multilabel(3000, [20, 30], n_labels)
    X = np.hstack(views)
    score = Ridge().fit(X[:2000], Y[:2000]).predict(X[2000:])
    assert 0.2 < ranking_average_precision(Y[2000:], score) < 0.95
    assert Y.any(axis=1).all()


@pytest.mark.parametrize("make", [make_multiclass, make_multilabel])
def test_seed_decides_the_data(make):
    first, same, other = (make(50, [3, 1], 4, random_state=seed) for seed in (1, 1, 2))
    np.testing.assert_equal(first, same)
    assert not np.array_equal(first[0][0], other[0][0])


@pytest.mark.parametrize("make", [make_multiclass, make_multilabel])
def test_memory_is_little_more_than_the_result(make):
    tracemalloc.start()
    views, _ = make(20_000, [400], 10)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.25 * views[0].nbytes
