"""Small seeded problems for the CISF tests."""

import numpy as np
from scipy import sparse

# Strong enough that every term of the objective moves the answer.
STRONG = {"objective": "separate", "alpha": 0.3, "beta": 0.2, "gamma": 0.3, "eta": 0.5}


def make_problem(n_rows=60, widths=(5, 3, 8), n_labels=4, seed=0):
    """Correlated views whose features differ in offset and scale, and a 0/1 label matrix."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n_rows, 3))
    views = [
        (factors @ rng.normal(size=(3, width)) + rng.normal(size=(n_rows, width)))
        * rng.uniform(0.2, 5, width)
        + rng.normal(0, 5, width)
        for width in widths
    ]
    margins = factors @ rng.normal(size=(3, n_labels)) + rng.normal(size=(n_rows, n_labels))
    return views, (margins > 0.5).astype(int)


def make_sparse_problem(n_rows, widths, density, seed=0):
    """The first feature of each view is filled in, and far from zero."""
    rng = np.random.default_rng(seed)
    views = [
        sparse.hstack(
            [
                rng.normal(1e5, 1, (n_rows, 1)),
                sparse.random_array((n_rows, width - 1), density=density, rng=rng),
            ],
            format="csr",
        )
        for width in widths
    ]
    margins = sum(view[:, 1:] @ rng.normal(size=(view.shape[1] - 1, 3)) for view in views)
    return views, (margins + rng.normal(0, 0.1, margins.shape) > 0).astype(int)


def twenty_splits(n_rows):
    """The splits of every published figure: 70% to train and 20% to test."""
    for seed in range(20):
        order = np.random.default_rng(seed).permutation(n_rows)
        yield order[: int(0.7 * n_rows)], order[int(0.8 * n_rows) :]


def assert_same_scores(model, other, X, atol=1e-9):
    np.testing.assert_allclose(
        model.decision_function(X), other.decision_function(X), rtol=0, atol=atol
    )
