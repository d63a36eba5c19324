from types import SimpleNamespace

import numpy as np
import pytest

from tests.synthetic import make_multiclass
from viewfuse import TrustedClassifier, _core, stack_views
from viewfuse._evidential import cpp
from viewfuse.datasets._demo import digit_views
from viewfuse.trusted import _device


@pytest.fixture
def small():
    """150 rows of three views and three classes, and a maker of quick models for them."""
    views, y = make_multiclass(150, (6, 4, 5), 3)
    views = [view + 3 * np.eye(3, view.shape[1], dtype=np.float32)[y] for view in views]
    X, sizes = stack_views(views)

    def model(estimator=TrustedClassifier, **settings):
        quick = {"hidden_layer_sizes": (16,), "max_epochs": 5, "batch_size": 50, "random_state": 0}
        return estimator(**{"view_sizes": sizes, "device": "cpu"} | quick | settings)

    return SimpleNamespace(views=views, X=X, y=y, sizes=sizes, model=model)


@pytest.fixture
def use_torch(monkeypatch):
    """After a call, fits take the GPU's path, on the CPU."""

    def through_torch(jobs, n_jobs, count_epoch):
        from viewfuse._torch.stacks import train_stacks

        return train_stacks(jobs, "cpu", count_epoch)

    return lambda: monkeypatch.setattr(_device, "train_on_engine", through_torch)


@pytest.fixture(params=["engine", "torch"])
def trainer(request, use_torch):
    if request.param == "torch":
        use_torch()


@pytest.fixture(params=_core.instruction_sets())
def instruction_set(request, monkeypatch):
    monkeypatch.setattr(cpp, "INSTRUCTION_SET", request.param)


@pytest.fixture
def float32_engine(monkeypatch):
    """For comparisons with a GPU, which never trains in bfloat16."""
    names = [own for own in _core.instruction_sets() if _core.training_products(own) == "float32"]
    monkeypatch.setattr(cpp, "INSTRUCTION_SET", names[0])


@pytest.fixture(scope="session")
def digits():
    """The default model, fitted on two thirds of the digits, and the other third."""
    views, y = digit_views()
    X, sizes = stack_views(views)
    test = np.arange(len(y)) % 3 == 0
    model = TrustedClassifier(sizes, random_state=0).fit(X[~test], y[~test])
    return SimpleNamespace(model=model, X=X[test], y=y[test], X_train=X[~test], y_train=y[~test])
