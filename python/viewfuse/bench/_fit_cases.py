"""One model of TrustedClassifier against a plain loop with the same networks, loss and steps."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
import torch

from ..trusted import TrustedClassifier
from . import plain_training
from ._case import OURS, Case, Trial

# Training rows, view widths and classes of four well-known data sets.
SHAPES = {
    "Handwritten": (1600, (240, 76, 216, 47, 64, 6), 10),
    "CUB": (480, (1024, 300), 10),
    "Scene15": (3588, (20, 59, 40), 15),
    "PIE": (544, (484, 256, 279), 68),
}
_TEST_ROWS = 500
_FACTORS = 16
_LOWEST_ACCURACY = 0.7


def cases() -> Iterator[Case]:
    for device, (name, shape) in product(("cpu", "cuda"), SHAPES.items()):
        plain = partial(plain_training.fit, device=device)
        contenders: dict[str, Callable] = {
            OURS: partial(_fit, device=device),
            "plain loop: default Adam": plain,
            "plain loop: fused Adam": partial(plain, fused=True),
        }
        yield Case(
            f"TrustedClassifier: one model, {device}",
            f"{name}'s shape",
            contenders,
            partial(_fit_trial, *shape, device),
            device,
            is_quick=name == "Handwritten",
            slow_rivals=["plain loop: default Adam"],
            rounds=3,
            figures={"gigaflop": _gigaflop(*shape)},
        )


def _fit(views: list[np.ndarray], y: np.ndarray, *, device: str) -> Callable:
    model = TrustedClassifier(
        hidden_layer_sizes=(plain_training.HIDDEN,),
        calibration=None,
        n_jobs=torch.get_num_threads(),
        device=device,
        random_state=0,
    ).fit(views, y)
    if model.n_epochs_ != plain_training.count_epochs(len(y)):
        raise ValueError(f"it trained for {model.n_epochs_} epochs, unlike its rival")
    return model.predict


def _fit_trial(rows: int, sizes: tuple[int, ...], classes: int, device: str) -> Trial:
    """Contenders get a list of views and y, and return a function from views to classes.

    Each view is a random linear image of its own blurred copy of a few factors, which tell y.
    """
    rng = np.random.default_rng(0)
    y = rng.permutation(rows + _TEST_ROWS) % classes
    factors = rng.standard_normal((classes, _FACTORS))[y]
    views = []
    for width in sizes:
        blurred = factors + rng.standard_normal(factors.shape)
        view = blurred @ rng.standard_normal((_FACTORS, width)) + rng.standard_normal(
            (len(y), width)
        )
        views.append(view.astype(np.float32))

    def run(fit: Callable) -> Callable:
        predict = fit([view[:rows] for view in views], y[:rows])
        if device == "cuda":
            torch.cuda.synchronize()
        return predict

    def check(predict: Callable) -> None:
        accuracy = np.mean(predict([view[rows:] for view in views]) == y[rows:])
        if accuracy < _LOWEST_ACCURACY:
            raise ValueError(f"its accuracy is only {accuracy:.2f}")

    return Trial(run, check)


def _gigaflop(rows: int, sizes: tuple[int, ...], classes: int) -> float:
    """Of the plain loop's matrix products: two per first layer, and three per output layer."""
    per_row = (4 * 2 * sum(sizes) + 6 * (len(sizes) + 1) * classes) * plain_training.HIDDEN
    return per_row * rows * plain_training.count_epochs(rows) / 1e9
