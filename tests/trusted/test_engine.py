"""The C++ engine against the torch trainer and the reference, on every instruction set."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.trusted.jobs import fields_of, job_of, train, weights_of, word_counts
from viewfuse import TrustedClassifier, TrustedMultiLabelClassifier, _core
from viewfuse._evidential import cpp
from viewfuse._torch.module import TrustedModule
from viewfuse._torch.stacks import train_stacks

SETTINGS = [
    {},
    {"hidden_layer_sizes": ()},
    {"hidden_layer_sizes": (70, 33, 5)},
    {"hidden_layer_sizes": (300,), "layer_norm": False},
    {"dropout": 0, "scaling": None, "joined_view": False},
    {"scaling": "minmax", "weight_decay": 0.1, "learning_rate_schedule": "constant"},
    {"scaling": "standard", "class_weight": "balanced", "batch_size": 7, "max_epochs": 1},
    {"activation": "relu", "loss": "mse", "view_loss_weight": 0, "agreement": False},
    {"activation": "softplus", "fusion": "dempster", "loss": "digamma", "agreement": False},
    {"fusion": "mean", "consistency": "conflict", "average_opinions": True, "agreement": False},
    {"kl_weight": 0.5, "kl_warmup_epochs": 3, "discount": False},
    {"early_stopping": True, "scaling": {"view1": "capped", "view2": "sqrt"}},
    {"compact_wide_views": False},
]


def untidy_views(small):
    """Missing views, blank cells, a view wider than the rows are many, and a sparse wide one."""
    rng = np.random.default_rng(0)
    views = [small.views[0].copy(), small.views[1].astype(float), rng.random((150, 301))]
    words = word_counts(small.y, 4500).toarray()
    views[0][::7], views[1][::5, 2], words[3::11], words[1, words.sum(0) != 0] = (
        np.nan,
        np.nan,
        np.nan,
        1,
    )
    words[2, np.nanargmax(np.nansum(words, 0))] = np.nan
    return [*views, sparse.csr_array(words)]


def assert_trainers_agree(job):
    """A unit within rounding of ReLU's kink can be on in one trainer and off in the other, which
    then part ways. That is rare, so one of three orders of the rows must agree; a fault fails all.
    """
    gaps = []
    for seed in range(3):
        shuffled = replace(job, recipe=replace(job.recipe, seed=seed, allows_bfloat16=False))
        (ours,) = train([shuffled], device="cpu", n_jobs=1)
        (oracle,) = train_stacks([shuffled], "cpu", lambda: None)
        start, found, expected = map(weights_of, (job.networks, ours.networks, oracle.networks))
        gaps.append(np.linalg.norm(found - expected) / np.linalg.norm(expected - start))
        if gaps[-1] < 2e-4:
            break
    assert min(gaps) < 2e-4
    assert ours.history.keys() == oracle.history.keys()
    for name, values in ours.history.items():
        assert_allclose(values, oracle.history[name], rtol=1e-3, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_both_trainers_give_the_same_weights(small, instruction_set, settings):
    model = small.model(
        **{"view_sizes": None, "hidden_layer_sizes": (40,), "max_epochs": 2, "batch_size": 41}
        | settings
    )
    weight = np.random.default_rng(0).random(150) + 0.5
    assert_trainers_agree(job_of(model, untidy_views(small), small.y, weight))


@pytest.mark.parametrize("scaling", ["rank", "capped", "standard", "minmax", None])
def test_bfloat16_stays_near_float32_and_spares_other_scalings(small, scaling):
    model = small.model(view_sizes=None, scaling=scaling, hidden_layer_sizes=(70,), max_epochs=2)
    job = job_of(model, untidy_views(small), small.y)
    in_float32 = replace(job, recipe=replace(job.recipe, allows_bfloat16=False))
    trained = train([job, in_float32], device="cpu", n_jobs=1)
    start, found, expected = (weights_of(own.networks) for own in (job, *trained))
    gap = np.linalg.norm(found - expected) / np.linalg.norm(expected - start)
    has_bfloat16 = _core.training_products(cpp.INSTRUCTION_SET) != "float32"
    assert 0 < gap < 0.2 if has_bfloat16 and scaling in ("rank", "capped") else gap == 0


@pytest.mark.parametrize("hidden", [(), (20,)])
def test_both_trainers_agree_on_an_opinion_per_label(small, instruction_set, hidden):
    is_unknown = np.random.default_rng(0).random((150, 9)) < 0.3
    Y = np.where(is_unknown, np.nan, small.X[:, :9] > 0)
    model = TrustedMultiLabelClassifier(hidden_layer_sizes=hidden, max_epochs=2, random_state=0)
    assert_trainers_agree(job_of(model, untidy_views(small), Y))


def hard_rows(views):
    views = [view.toarray() if sparse.issparse(view) else view.copy() for view in views]
    views[1][10:20] *= 30
    views[2][20:30] = np.nan
    views[2][70:80, ::3], views[0][80:90, :4], views[1][90:100, 0] = np.nan, np.nan, 30
    views[3][30:40] *= 5
    views[0][40:50] = views[0][60:70]
    views[0][51], views[2][52], views[3][53], views[2][54] = 0, 0.7, 0, np.nanmean(views[2], axis=0)
    for view in views:
        view[50] = np.nan
    return views


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("calibration", ["cv", None])
def test_prediction_agrees_with_the_reference(small, instruction_set, calibration, settings):
    settings = settings | {"calibration": calibration}
    views = untidy_views(small)
    model = small.model(**{"view_sizes": None, "learning_rate": 0.02} | settings).fit(
        views, small.y
    )
    rows = hard_rows(views)
    reference = TrustedModule(model._fitted.model, model._takes_roots)
    expected = reference(torch.from_numpy(np.hstack(rows)))
    for name, found in fields_of(model.predict_opinion(rows)).items():
        # Evidence is alpha less a number near 1, so it has the round-off of that number.
        floor = 5e-4 if name == "evidence" else 2e-5
        assert_allclose(found, expected[name], rtol=5e-3, atol=floor, err_msg=name)


def test_an_answer_depends_neither_on_its_batch_nor_on_how_it_is_stored(small, instruction_set):
    views = untidy_views(small)
    model = small.model(view_sizes=None, hidden_layer_sizes=(150,)).fit(views, small.y)
    rows = hard_rows(views)
    expected = fields_of(model.predict_opinion(rows))
    long_indices = [sparse.csr_array(view) for view in rows]
    for view in long_indices:
        view.indices, view.indptr = view.indices.astype(np.int64), view.indptr.astype(np.int64)
    forms = [
        (slice(None), list(map(np.asfortranarray, rows))),
        (slice(None), [view.astype(float)[:, ::-1].copy()[:, ::-1] for view in rows]),
        (slice(None), list(map(sparse.csr_array, rows))),
        (slice(None), long_indices),
        *(
            (part, [view[part] for view in rows])
            for part in (slice(12, 13), slice(7, 18), slice(None, None, -1))
        ),
    ]
    for part, form in forms:
        for name, found in fields_of(model.predict_opinion(form)).items():
            assert_array_equal(found, expected[name][part], err_msg=name)


def test_a_cell_that_is_stored_in_parts_counts_as_their_sum(small):
    whole = sparse.csr_array(small.X)
    parts = sparse.csr_array(
        (np.repeat(whole.data / 2, 2), np.repeat(whole.indices, 2), whole.indptr * 2), whole.shape
    )
    expected = small.model().fit(whole, small.y).predict_proba(whole)
    assert_array_equal(small.model().fit(parts, small.y).predict_proba(parts), expected)
    assert parts.nnz == 2 * whole.nnz


def test_a_sparse_matrix_with_a_stray_index_is_refused(small):
    model = small.model().fit(small.X, small.y)
    views = list(map(sparse.csr_array, small.views))
    views[0].indices[-1] = 6
    with pytest.raises(ValueError, match="sparse view is damaged"):
        model.predict(views)


def test_a_wide_sparse_view_gets_a_small_model_that_learns():
    y = np.arange(900) % 3
    X = word_counts(y, 40_000)
    model = TrustedClassifier(random_state=0).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.95
    assert model._fitted.model.scalers[0].is_sparse
    assert model._fitted.model.members[0].networks[0].layer_sizes == (16, 3)


def test_a_preset_keeps_its_networks_on_a_wide_sparse_view(small):
    model = TrustedClassifier.from_preset("tmdl-oa")
    job = job_of(model, word_counts(small.y, 5000), small.y)
    assert not job.scalers[0].is_sparse
    assert job.networks[0].layer_sizes == (256, 3)


def test_only_views_wider_than_the_rows_lose_inputs():
    views = [np.random.default_rng(0).random((20, width)) for width in (15, 100)]
    assert_allclose(job_of(TrustedClassifier(), views, np.arange(20) % 2).feature_dropout, [0, 0.4])
    assert not job_of(TrustedClassifier(dropout=0), views, np.arange(20) % 2).feature_dropout.any()


def test_auto_weight_decay_falls_with_the_rows(small):
    jobs = [job_of(small.model(), small.X[:rows], small.y[:rows]) for rows in (30, 120)]
    assert [job.recipe.penalties for job in jobs] == [(1 / 32, 0, 0), (1 / 128, 0, 0)]


def test_training_leaves_the_threads_treatment_of_denormals_alone(small):
    small.model().fit(small.X, small.y)
    assert np.float32(1e-38) / np.float32(100) > 0
