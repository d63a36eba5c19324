import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from tests.cisf.problems import make_problem
from viewfuse import CISFClassifier, CISFClassifierCV
from viewfuse.cisf import _plan


def costs(n_rows, widths, n_labels):
    return _plan.costs(n_rows, [(n_rows, width) for width in widths], n_labels)


@pytest.mark.parametrize(
    ("shape", "form"),
    [
        ((1685, (98, 196), 6), "statistics"),
        ((17_500, (100, 512, 1000, 4096, 4096), 457), "statistics"),
        ((10**9, (50, 50), 10), "statistics"),
        ((200, (3000, 3000), 10), "samples"),
        ((1000, (10**6, 10), 10), "samples"),
    ],
)
def test_the_cheaper_form(shape, form):
    assert min(costs(*shape).items(), key=lambda item: item[1].flops)[0] == form


def test_the_dearer_form_is_taken_if_only_it_fits(monkeypatch):
    views, Y = make_problem(*(shape := (300, [100] * 4, 20)))
    assert CISFClassifier().fit(views, Y)._moments
    monkeypatch.setattr(_plan, "memory_limit", lambda: costs(*shape)["samples"].memory)
    assert not CISFClassifier().fit(views, Y)._moments
    with pytest.raises(MemoryError, match="The other form would fit"):
        CISFClassifier(form="statistics").fit(views, Y)


@pytest.mark.parametrize(
    "method",
    [CISFClassifier().fit, CISFClassifier().partial_fit, CISFClassifierCV().fit],
    ids=["fit", "partial_fit", "search"],
)
def test_a_problem_too_large_for_any_machine_is_refused(method):
    X, Y = sparse.eye_array(10**6, format="csr"), np.tile([[0, 1], [1, 0]], (500_000, 1))
    with pytest.raises(MemoryError, match=r"would need about [\d,]+\.\d GB.*narrow the widest"):
        method(X, Y)


@pytest.mark.parametrize("form", ["statistics", "samples"])
@pytest.mark.parametrize("shape", [(1500, (600, 700), 5), (400, (900, 700), 5)], ids=str)
def test_the_estimate_is_near_the_memory_used(form, shape):
    """The trace misses what the core allocates, which is mostly the joint system."""
    views, Y = make_problem(*shape)
    tracemalloc.start()
    try:
        CISFClassifier(form=form).fit(views, Y)
        used = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    estimate = costs(*shape)[form].memory
    assert used - sum(view.nbytes for view in views) < estimate < 2 * used
