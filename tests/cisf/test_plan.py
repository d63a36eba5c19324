import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from tests.cisf.problems import assert_same_scores, make_problem
from viewfuse import CISFClassifier, CISFClassifierCV
from viewfuse.cisf import _folds, _plan
from viewfuse.cisf._plan import Size, choose_form
from viewfuse.cisf._settings import Settings


@pytest.fixture
def limit_memory(monkeypatch):
    def limit(size):
        for module in (_plan, _folds):
            monkeypatch.setattr(module, "memory_limit", lambda: size)

    return limit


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
def test_the_cheaper_form_is_chosen(shape, form, limit_memory):
    limit_memory(16e9)
    assert choose_form(Size(*shape, multipliers=False), "auto") == form


def test_the_dearer_form_is_taken_if_only_it_fits(limit_memory):
    size = Size(3000, [500] * 16, 400, multipliers=False)
    limit_memory(np.inf)
    assert choose_form(size, "auto") == "statistics"
    limit_memory(size.samples_cost().memory)
    assert choose_form(size, "auto") == "samples"
    with pytest.raises(MemoryError, match="The other form would fit"):
        choose_form(size, "statistics")


@pytest.mark.parametrize(
    "method",
    [CISFClassifier().fit, CISFClassifier().partial_fit, CISFClassifierCV().fit],
    ids=["fit", "partial_fit", "search"],
)
def test_a_problem_too_large_for_any_machine_is_refused(method):
    X, Y = sparse.eye_array(10**6, format="csr"), np.tile([[0, 1], [1, 0]], (500_000, 1))
    with pytest.raises(MemoryError, match=r"would need about [\d,]+\.\d GB.*narrow the widest"):
        method(X, Y)


def test_too_many_labels_are_refused_before_they_are_made_dense():
    with pytest.raises(MemoryError, match="1,000,000 labels"):
        CISFClassifier().fit(np.ones((10**6, 1)), sparse.eye_array(10**6))


@pytest.mark.parametrize("form", ["statistics", "samples"])
@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((1500, (600, 700), 5), {}),
        ((400, (900, 700), 5), {}),
        ((1500, (400, 400), 5), {"solver": "alm"}),
        ((5000, (6, 6), 5), {"kernel": "rbf", "n_components": 200}),
    ],
    ids=str,
)
def test_the_estimate_is_near_the_memory_used(form, shape, settings):
    views, Y = make_problem(*shape)
    model = CISFClassifier(form=form, **settings)
    size = Size.of(views, Y.shape[1], Settings.of(model))
    estimate = (size.samples_cost() if form == "samples" else size.statistics_cost()).memory
    tracemalloc.start()
    try:
        model.fit(views, Y)
        used = tracemalloc.get_traced_memory()[1] + sum(view.nbytes for view in views)
    finally:
        tracemalloc.stop()
    assert 0.7 * used < estimate < 2 * used


def test_a_search_without_room_for_every_fold_takes_them_in_turn(limit_memory):
    views, Y = make_problem(200)
    search = CISFClassifierCV(param_grid={"gamma": [0.05, 0.5]}, form="statistics")
    merged = CISFClassifierCV(**search.get_params()).fit(views, Y)
    limit_memory(Size.of(views, 4, Settings.of(search)).statistics_cost().memory)
    assert_same_scores(search.fit(views, Y), merged, views)
