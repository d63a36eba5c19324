import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler

from tests.cisf.problems import assert_same_scores, make_problem
from viewfuse import CISFClassifier
from viewfuse._data.views import Views
from viewfuse.cisf import _kernel
from viewfuse.cisf._settings import Settings


@pytest.mark.parametrize("form", ["statistics", "samples"])
@pytest.mark.parametrize(("n_rows", "widths"), [(80, (5, 3, 8)), (80, (6,)), (4500, (5, 4))])
def test_it_is_the_linear_model_on_scikit_learns_nystroem_features(form, n_rows, widths):
    views, Y = make_problem(n_rows + 20, widths)
    features = []
    for view in [*views, np.hstack(views)] if len(views) > 1 else views:
        view = StandardScaler().fit(view[20:]).transform(view)
        nystroem = Nystroem(gamma=1 / view.shape[1], n_components=25, random_state=3)
        features.append(nystroem.fit(view[20:]).transform(view))
    linear = CISFClassifier(standardize=False, eta=4).fit([part[20:] for part in features], Y[20:])

    model = CISFClassifier(kernel="rbf", n_components=25, random_state=3, form=form)
    model.fit([view[20:] for view in views], Y[20:])
    assert_allclose(model.view_weights_, linear.view_weights_)
    assert_allclose(model.decision_function(views), linear.decision_function(features), atol=1e-8)

    if len(views) > 1:  # the joined view goes missing with any other
        views[0][:5] = features[0][:5] = features[-1][:5] = np.nan
        expected = linear.decision_function(features)
        assert_allclose(model.decision_function(views), expected, atol=1e-8)
        assert_allclose(model.view_scores(views), linear.view_scores(features), atol=1e-8)


@pytest.mark.parametrize("width", [1, 2, 30])
def test_the_features_give_the_kernel_where_landmarks_repeat_or_crowd(width):
    rows = np.random.default_rng(0).normal(size=(150, width))
    rows = StandardScaler().fit_transform(np.vstack([rows, rows[:50]]))
    settings = Settings.of(CISFClassifier(kernel="rbf"))
    nystroem = _kernel.Nystroem.fit(Views([rows]), np.ones(200), 200, settings)
    (features,) = nystroem(Views([rows]))
    assert features.shape[1] <= 150
    kernel = rbf_kernel(rows, gamma=1 / width)
    assert_allclose(features @ features.T, kernel, rtol=0, atol=2e-10)
    folded = nystroem.bases[0].to_landmarks(features)
    assert_allclose(folded @ kernel, kernel, rtol=0, atol=1e-8)


def test_it_learns_what_no_linear_model_can():
    X = np.random.default_rng(0).normal(size=(600, 2))
    Y = np.column_stack([X[:, 0] * X[:, 1] > 0, np.abs(X[:, 0]) > 0.7])
    linear, rbf = (
        CISFClassifier((1, 1), kernel=k).fit(X[:400], Y[:400]) for k in ("linear", "rbf")
    )
    assert linear.score(X[400:], Y[400:]) < 0.45
    assert rbf.score(X[400:], Y[400:]) > 0.8
    assert not hasattr(rbf, "coef_")


def test_only_the_landmarks_are_random():
    views, Y = make_problem()

    def scores(**settings):
        return CISFClassifier(kernel="rbf", **settings).fit(views, Y).decision_function(views)

    few = scores(n_components=10, random_state=0)
    assert_array_equal(scores(n_components=10, random_state=0), few)
    assert not np.allclose(scores(n_components=10, random_state=1), few)
    assert_array_equal(scores(random_state=0), scores(random_state=1))  # every row is a landmark


def test_units_and_constant_features_do_not_matter():
    views, Y = make_problem()
    changed = [np.pad(1e3 * view + 1e7, [(0, 0), (0, 2)], constant_values=7) for view in views]
    expected = CISFClassifier(kernel="rbf").fit(views, Y).decision_function(views)
    found = CISFClassifier(kernel="rbf").fit(changed, Y).decision_function(changed)
    assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("gaps", [False, True])
def test_the_whole_kernel_gives_the_model_of_its_nystroem_features(gaps):
    """The last row is a copy, so the others span every row without being all of them."""
    views, Y = make_problem()
    views, Y = [view[[*range(60), 0]] for view in views], Y[[*range(60), 0]]
    if gaps:
        views[1][1::3] = np.nan
    seed = next(s for s in range(999) if np.random.RandomState(s).permutation(61)[-1] == 60)
    whole, features = (
        CISFClassifier(kernel="rbf", ridge=0.01, n_components=n, random_state=seed).fit(views, Y)
        for n in ("auto", 60)
    )
    assert_same_scores(whole, features, make_problem(seed=1)[0], atol=1e-7)


def test_the_ridge_of_a_whole_kernel_follows_the_noise_in_the_labels():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 5))
    clean, noisy = (X[:, :3] + noise * rng.normal(size=(800, 3)) > 0 for noise in (0, 3))
    ridges = [CISFClassifier(kernel="rbf").fit(X, Y).ridge_[0] for Y in (clean, noisy)]
    assert 0.1 / 800 <= ridges[0] < ridges[1] / 5


def test_the_default_takes_landmarks_only_from_many_rows():
    settings = Settings.of(CISFClassifier())
    assert [settings.landmark_count(n) for n in (50, 4096, 4097)] == [50, 4096, 1024]
