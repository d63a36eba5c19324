"""Copies among the training rows, and training rows among later ones."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from viewfuse._data.copies import TrainingSketch, copy_groups, merge_groups
from viewfuse._data.views import Views


def one_hot(rng, n, levels):
    return np.hstack([np.eye(k)[rng.integers(k, size=n)] for k in levels])


def with_blanks(rng, n):
    """A few categories, and measurements that half of the rows lack."""
    measured = np.where(rng.random((n, 1)) < 0.5, np.nan, rng.normal(size=(n, 10)))
    return np.hstack([one_hot(rng, n, [2, 3]), measured])


RICH = {
    "normal": lambda rng, n: rng.normal(size=(n, 8)),
    "two columns": lambda rng, n: rng.normal(size=(n, 2)),
    "counts": lambda rng, n: rng.poisson(0.3, size=(n, 300)).astype(float),
    "genotypes": lambda rng, n: rng.integers(3, size=(n, 40)).astype(float),
    "mixed": lambda rng, n: np.c_[one_hot(rng, n, [2, 3, 4]), rng.normal(size=n)],
}
FEW_VALUES = {
    "three categories": lambda rng, n: one_hot(rng, n, [2, 3, 4]),
    "one category": lambda rng, n: one_hot(rng, n, [60]),
    "ten flags": lambda rng, n: rng.integers(2, size=(n, 10)).astype(float),
    "rare symptoms": lambda rng, n: (rng.random((n, 60)) < 0.03).astype(float),
    "age and sex": lambda rng, n: np.c_[rng.integers(20, 80, n), one_hot(rng, n, [2])],
    "redundant": lambda rng, n: np.tile(one_hot(rng, n, [3]), 4),
    "two parties": lambda rng, n: 1.0 * ((rng.random((n, 30)) < 0.05) ^ (rng.random((n, 1)) < 0.5)),
    "blanks": with_blanks,
}


def views_of(X, form=np.asarray):
    return Views.of([form(part) for part in np.array_split(X, 2, axis=1)], [None, None])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", RICH)
def test_copies_share_a_code(kind, form):
    rng = np.random.default_rng(0)
    rows = np.r_[np.arange(200), rng.integers(200, size=200), [7] * 50]
    assert_array_equal(copy_groups(views_of(RICH[kind](rng, 200)[rows], form)), rows)


@pytest.mark.parametrize("n", [100, 2000])
@pytest.mark.parametrize("kind", FEW_VALUES)
def test_rows_that_repeat_by_chance_stay_apart(kind, n):
    codes = copy_groups(views_of(FEW_VALUES[kind](np.random.default_rng(0), n)))
    assert codes.max() + 1 >= 0.9 * n


def test_groupings_merge_into_their_connected_parts():
    a, b = np.array([4, 4, 1, 1, 0, 2]), np.array([0, 1, 1, 2, 3, 3])
    assert merge_groups(a, b).tolist() == [0, 0, 0, 0, 1, 1]
    assert merge_groups(None, a).tolist() == [0, 0, 1, 1, 2, 3]


@pytest.mark.parametrize("kind", RICH)
def test_training_rows_are_recognised_in_any_form(kind):
    rng = np.random.default_rng(0)
    X, fresh = RICH[kind](rng, 300), RICH[kind](rng, 100)
    X, fresh = (np.c_[rows, rng.choice([np.nan, -0.0, 1], len(rows))] for rows in (X, fresh))
    for training in (X, np.r_[X, X]):
        sketch = TrainingSketch(**vars(TrainingSketch.of(views_of(training))))
        for rows in (X, rng.permutation(X), X[:10], np.r_[X[:33], fresh], X.astype(np.float32)):
            assert sketch.overlaps(views_of(rows))
            assert sketch.overlaps(views_of(rows, sparse.csr_array))
        assert not sketch.overlaps(views_of(fresh))


@pytest.mark.parametrize("kind", RICH | FEW_VALUES)
def test_fresh_rows_pass(kind):
    rng, draw = np.random.default_rng(0), (RICH | FEW_VALUES)[kind]
    for n_training, n_fresh in [(30, 1000), (300, 300), (1000, 30)] * 3:
        sketch = TrainingSketch.of(views_of(draw(rng, n_training)))
        assert not sketch.overlaps(views_of(draw(rng, n_fresh)))


def test_a_sketch_does_not_single_out_a_training_row():
    X = np.random.default_rng(0).normal(size=(1000, 5))
    sketch = TrainingSketch.of(views_of(X))
    assert 0.11 < np.unpackbits(sketch.bits).mean() < 0.14  # the share of strangers that it holds
    assert not sketch.overlaps(views_of(X[:1]))
